#include "cli/commands.h"
#include "cli/fleet_address.h"
#include "cli/output.h"

#include <algorithm>
#include <array>

namespace bulkhead::cli {
namespace {

constexpr auto commands = std::to_array<std::pair<std::string_view, void (*)(Command &)>>(
    {{"run", add_run},         {"why", add_why},         {"learn", add_learn},
     {"check", add_check},     {"doctor", add_doctor},   {"agent", add_agent},
     {"status", add_status},   {"reload", add_reload},   {"detach", add_detach},
     {"bind", add_bind},       {"unbind", add_unbind},   {"project", add_project},
     {"denials", add_denials}, {"ps", add_ps},           {"kill", add_kill},
     {"forward", add_forward}, {"gateway", add_gateway}, {"authorize", add_authorize},
     {"export", add_export},   {"migrate", add_migrate}, {"verify", add_verify}});

// Declaring them all takes longer than most take to run, so only the one that is named is.
void declare(Command &program, std::string_view named) {
    const bool is_known = std::ranges::any_of(commands, [&](const auto &command) { return command.first == named; });
    for (const auto &[name, add] : commands) {
        if (!is_known || name == named) {
            add(program);
        }
    }
}

} // namespace

int run_command_line(int count, char **words) {
    try {
        const std::string_view named = count > 1 ? words[1] : "";
        std::vector<std::string> copies(words + 1, words + count);
        if (const auto hidden = hide_addresses({words + 1, copies.size()}); !hidden) {
            return report(hidden.error(), bad_input);
        }
        const int status = Command::dispatch(std::move(copies), [&](Command &program) { declare(program, named); });
        return fflush(stdout) == 0 ? status : report(fail_errno("cannot write the output").value(), failure);
    } catch (const std::exception &error) {
        return report({error.what()}, failure);
    }
}

} // namespace bulkhead::cli
