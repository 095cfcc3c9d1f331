#include "base/text.h"
#include "cli/commands.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "sandbox/launch.h"

#include <algorithm>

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
    sandbox::Options wanted = options.sandbox;
    const std::string &given = options.folders.given_config; // the folder is read only where there is no agent to ask
    wanted.config_directory = given.empty() ? default_config_directory : given;
    wanted.is_config_named = !given.empty();
    if (const auto confined = sandbox::confine_self(wanted, notice); !confined) {
        return report(confined.error(), refused);
    }
    std::vector<char *> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string &word) { return word.data(); });
    execvp(words[0], words.data());
    const int code = errno;
    return report(fail_with(code, "cannot execute {}", inert(command[0])).value(),
                  code == ENOENT ? not_found : cannot_execute);
}

} // namespace

void add_run(Command &program) {
    auto [command, options] = program.add("run", run, "Confine and execute a command: run [OPTIONS] -- CMD...");
    sandbox::Options &sandbox = options.sandbox;
    options.folders.add_config_option(command);
    command.text("--policy", sandbox.policy_file, "FILE", "A sandbox policy");
    command.text("--project", sandbox.project, "NAME", "The project to run in");
    command.text("--session", sandbox.session, "NAME", "The value of ${SESSION}, and a label on denials");
    command.text("--user", sandbox.user, "NAME|self", "Who to run as, whatever the policy says");
    command.list("--ro", sandbox.read_only, "PATH", "A path to read and execute");
    command.list("--rw", sandbox.read_write, "PATH", "A path to change too");
    command.list("--layers", sandbox.layers, "TEXT", "Exactly these layers, with commas between")
        .with_commas()
        .one_of({"bpf", "landlock", "mounts"});
    command.rest(options.command);
}

} // namespace bulkhead::cli
