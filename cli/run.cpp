#include "base/text.h"
#include "cli/commands.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "cli/sandbox_flags.h"
#include "sandbox/advice.h"
#include "sandbox/launch.h"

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
    const auto plan = sandbox::confine_self(with_config_folder(options.sandbox, options.folders), notice);
    if (!plan) {
        return report(plan.error(), refused);
    }
    execvp(command[0].c_str(), argv_of(command).data());
    const int code = errno;
    const std::string advice = code == EACCES ? sandbox::advice_to_execute(*plan, command[0]) : "";
    return report({fmt::format("cannot execute {}: {}{}", quote(command[0]), errno_text(code),
                               advice.empty() ? "" : "; " + advice)},
                  code == ENOENT ? not_found : cannot_execute);
}

} // namespace

void add_run(Command &program) {
    auto [command, options] = program.add("run", run, "Confine and execute a command: run [OPTIONS] -- CMD...");
    options.folders.add_config_option(command);
    add_sandbox_flags(command, options.sandbox);
    command.rest(options.command);
}

} // namespace bulkhead::cli
