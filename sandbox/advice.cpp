#include "sandbox/advice.h"

#include "base/text.h"
#include "sandbox/checkout/git.h"
#include "sandbox/spec/home.h"

#include <sys/stat.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

Result<> refuse_sensitive(const std::string &path, bool writes) {
    const std::string home = own_home().empty() ? "" : site::resolve(own_home()).path;
    const auto touches = [&](const std::string &file) {
        const std::string real = site::resolve(file).path;
        return is_within(path, file) || is_within(file, path) || is_within(path, real) || is_within(real, path);
    };
    if (std::ranges::any_of(keys_in_home(home), touches)) {
        return fail("none is advised: a rule for {} would open keys", quote(path));
    }
    if (writes && std::ranges::any_of(start_up_files_in_home(home), touches)) {
        return fail("none is advised: programs outside would run what is written to {}", quote(path));
    }
    return {};
}

std::string find_program(const std::string &command) {
    const char *path = getenv("PATH");
    if (command.find('/') != std::string::npos) {
        return command;
    }
    for (const std::string &directory : split(path != nullptr ? path : "/usr/bin:/bin", ':')) {
        std::string file = fmt::format("{}/{}", directory, command);
        if (struct stat status{}; stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
            return file;
        }
    }
    return "";
}

} // namespace

Options Grant::added_to(Options options) const {
    if (flag == "--socket") {
        options.sockets.push_back(path);
    } else {
        (flag == "--rw" ? options.read_write : options.read_only).push_back(path);
    }
    return options;
}

std::string Grant::advice() const {
    return fmt::format("{}add {} {}", to_touch.empty() ? "" : fmt::format("run touch {}, and ", quote(to_touch)), flag,
                       quote(path));
}

Result<Grant> narrowest_grant(const policy::Inquiry &inquiry) {
    const bool writes = inquiry.access == "write";
    const char *for_files = writes ? "--rw" : "--ro";
    Grant grant{inquiry.access == "connect" ? "--socket" : for_files, inquiry.path};
    if (const site::Resolved place = site::resolve(inquiry.path); writes && place.error == ENOENT) {
        // A program that makes a directory wants to fill it as it likes.
        grant.path.resize(std::min(grant.path.find('/', place.reached + 1), grant.path.size()));
        if (grant.path == inquiry.path && !names_a_file(grant.path)) {
            grant.to_touch = grant.path;
        }
    }
    TRY(refuse_sensitive(grant.path, writes));
    if (grant.path != inquiry.path && names_a_file(grant.path)) {
        grant.path += '/';
    }
    return grant;
}

std::string advice_to_execute(const Plan &plan, const std::string &command) {
    std::string program = find_program(command);
    for (int depth = 0; depth < 2 && !program.empty(); depth++) { // and then its interpreter
        const policy::Inquiry inquiry = site::inquire("execute", program, site::as_written, 0);
        const policy::Verdict verdict = decide(plan.node(), plan.subject, inquiry.question());
        if (verdict.reason == BH_UNDECLARED) {
            const auto grant = narrowest_grant(inquiry);
            return fmt::format("no rule grants {}; {}", quote(inquiry.path),
                               grant ? grant->advice() : grant.error().message);
        }
        if (verdict.refuses() && !verdict.rules.empty()) {
            return "the rule is " + verdict.rules.front();
        }
        const std::string text = read_file_head(inquiry.path);
        const auto words = split(text.starts_with("#!") ? text.substr(2, text.find('\n') - 2) : "", ' ');
        program = words.empty() ? "" : words.front();
    }
    return "";
}

} // namespace bulkhead::sandbox
