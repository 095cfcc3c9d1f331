#include "base/text.h"
#include "cli/commands.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "cli/sandbox_flags.h"
#include "cli/summary.h"
#include "sandbox/advice.h"
#include "sandbox/launch.h"
#include "sandbox/spec/home.h"
#include "sandbox/spec/profile.h"

namespace bulkhead::cli {
namespace {

struct RunOptions {
    Folders folders;
    sandbox::Options sandbox;
    std::vector<std::string> command;
};

int run(const RunOptions &options) {
    std::vector<std::string> command = options.command;
    if (command.empty()) {
        return report({"run needs a command after --"}, bad_input);
    }
    sandbox::Options flags = with_config_folder(options.sandbox, options.folders);
    flags.command = command[0];
    const auto plan = sandbox::confine_self(
        flags, notice, [&](const sandbox::Ending &ending) { print_summary(options.folders, ending); });
    if (!plan) {
        return report(plan.error(), refused);
    }
    if (name_of(command[0]) == flags.profile) {
        const std::vector<std::string> &arguments = plan->spec.policy.arguments;
        command.insert(command.begin() + 1, arguments.begin(), arguments.end());
    }
    execvp(command[0].c_str(), argv_of(command).data());
    const int code = errno;
    const std::string advice = code == EACCES ? sandbox::advice_to_execute(*plan, command[0]) : "";
    return report({fmt::format("cannot execute {}: {}{}", quote(command[0]), errno_text(code),
                               advice.empty() ? "" : "; " + advice)},
                  code == ENOENT ? not_found : cannot_execute);
}

int code(const RunOptions &given) {
    if (given.command.empty()) {
        return report({"code needs a command, as in `bulkhead code claude`"}, bad_input);
    }
    RunOptions options = given;
    if (const std::string name(name_of(options.command[0])); options.sandbox.profile.empty()) {
        const bool has_own = std::ranges::count(sandbox::profile_names(sandbox::own_home()), name) != 0;
        options.sandbox.profile = has_own ? name : sandbox::generic_profile;
    }
    return run(options);
}

} // namespace

void add_code(Command &program) {
    auto [command, options] =
        program.add("code", code, "Run a coding agent in this checkout: code [OPTIONS] CMD [ARGS]");
    options.folders.add_config_option(command);
    add_sandbox_flags(command, options.sandbox);
    command.rest(options.command, /*needs_dashes=*/false);
}

void add_run(Command &program) {
    auto [command, options] = program.add("run", run, "Confine and execute a command: run [OPTIONS] -- CMD...");
    options.folders.add_config_option(command);
    add_sandbox_flags(command, options.sandbox);
    command.rest(options.command);
}

} // namespace bulkhead::cli
