#include "cli/fleet_address.h"

#include "base/text.h"
#include "cli/services.h"

#include <algorithm>
#include <cstring>

namespace bulkhead::cli {
namespace {

std::string from_environment() {
    const char *value = getenv("BULKHEAD_FLEET");
    return value != nullptr ? value : "";
}

} // namespace

Option FleetAddress::add_option(Command &command, const char *name, const char *help) {
    return command.optional_text(name, given, "CONNINFO", help);
}

bool FleetAddress::is_known() const {
    return given || !from_environment().empty();
}

Result<std::string> FleetAddress::conninfo() const {
    std::string address = given && !given->empty() ? *given : from_environment();
    if (trimmed(address).empty()) {
        return fail_as(EINVAL,
                       "name the database, like 'host=db dbname=bulkhead', after the flag or in BULKHEAD_FLEET");
    }
    return address;
}

Result<std::unique_ptr<fleet::Reader>> FleetAddress::open() const {
    return open_fleet(TRY(conninfo()));
}

Result<> hide_addresses(std::span<char *> arguments) {
    const std::string_view command = arguments.empty() ? "" : arguments.front();
    if (std::ranges::count(std::array{"forward", "denials", "accesses", "why", "learn", "status"}, command) == 0) {
        return {};
    }
    bool has_stray = false;
    std::string before;
    for (char *argument : arguments) {
        const std::string word = argument;
        if (word == "--") {
            break;
        }
        if (word.find("password") != std::string::npos || word.find("://") != std::string::npos) {
            const bool is_address =
                before == "--to" || before == "--fleet" || starts_with_any(word, {"--to=", "--fleet="});
            const bool is_stray = !is_address && starts_with_any(word, {"password=", "postgres://", "postgresql://"});
            std::memset(argument, '*', is_address || is_stray ? word.size() : 0);
            has_stray |= is_stray;
        }
        before = word;
    }
    return has_stray ? fail("the database's address must be one word, in quotes, after --to or --fleet") : Result<>();
}

} // namespace bulkhead::cli
