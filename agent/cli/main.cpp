#include "agent/cli/commands.h"
#include "agent/cli/output.h"
#include "policy/text.h"

#include <CLI/CLI.hpp>

namespace bulkhead::cli {
namespace {

struct Arguments {
    sandbox::Options run{.config_directory = "/etc/bulkhead"};
    std::vector<std::string> command;
    std::string path, state_directory = "/var/lib/bulkhead";
    bool json = false;
};

// An empty value is most often an unset shell variable, and must not read as "no flag".
CLI::Option *add_text(CLI::App *command, const char *name, std::string &value, const char *type, const char *help) {
    return command->add_option(name, value, help)->type_name(type)->check([](const std::string &text) {
        return text.empty() ? "the value is empty" : "";
    });
}

void add_config(CLI::App *command, Arguments &arguments) {
    add_text(command, "--config", arguments.run.config_directory, "DIR", "The config folder [/etc/bulkhead]")
        ->envname("BULKHEAD_CONFIG");
}

CLI::App *add_run(CLI::App &app, Arguments &arguments) {
    sandbox::Options &options = arguments.run;
    CLI::App *command = app.add_subcommand("run", "Confine and execute a command: run [OPTIONS] -- CMD...");
    add_text(command, "--policy", options.policy_file, "FILE", "A sandbox policy");
    add_text(command, "--project", options.project, "NAME", "The project to run in");
    add_text(command, "--session", options.session, "NAME", "The value of ${SESSION}, and a label on denials");
    add_text(command, "--user", options.user, "NAME|self", "Who to run as, whatever the policy says");
    command->add_option("--ro", options.read_only, "A path to read and execute")
        ->type_name("PATH")
        ->allow_extra_args(false);
    command->add_option("--rw", options.read_write, "A path to change too")->type_name("PATH")->allow_extra_args(false);
    command->add_option("--layers", options.layers, "Exactly these layers, with commas between")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember({"bpf", "landlock", "mounts"}));
    add_config(command, arguments);
    return command;
}

int dispatch(std::vector<std::string> words) {
    CLI::App app("Kernel-enforced file isolation between projects on shared storage.", "bulkhead");
    app.set_version_flag("--version", "bulkhead " BULKHEAD_VERSION);
    app.require_subcommand(0, 1);
    Arguments arguments;
    std::vector<std::pair<CLI::App *, std::function<int()>>> actions;
    const auto add = [&](const char *name, const char *help, std::function<int()> action) {
        return actions.emplace_back(app.add_subcommand(name, help), std::move(action)).first;
    };
    const auto with_json = [&](CLI::App *command) {
        return command->add_flag("--json", arguments.json, "Print JSON"), command;
    };

    actions.emplace_back(add_run(app, arguments), [&] {
        return arguments.command.empty() ? report({"run needs a command after --"}, bad_input)
                                         : run(arguments.run, arguments.command);
    });
    CLI::App *command = with_json(add("check", "Validate a file or a config folder, and print its rules",
                                      [&] { return check(arguments.path, arguments.json); }));
    add_text(command, "path", arguments.path, "FILE|DIR", "What to check")->required();
    with_json(add("doctor", "Try what this machine supports", [&] { return doctor(arguments.json); }));
    command = add("agent", "Enforce on this node, and log each denial to stdout",
                  [&] { return agent(arguments.run.config_directory, arguments.state_directory); });
    add_config(command, arguments);
    add_text(command, "--state-dir", arguments.state_directory, "DIR", "Kept from workloads [/var/lib/bulkhead]");
    with_json(
        add("status", "Succeed only while the agent answers and enforces", [&] { return status(arguments.json); }));
    command =
        add("bind", "Tie a cgroup to a project", [&] { return cli::bind(arguments.run.project, arguments.path); });
    add_text(command, "--project", arguments.run.project, "NAME", "The project")->required();
    add_text(command, "cgroup", arguments.path, "CGROUP", "As in /proc/PID/cgroup")->required();
    command = add("unbind", "Release a cgroup from its project", [&] { return unbind(arguments.path); });
    add_text(command, "cgroup", arguments.path, "CGROUP", "As in /proc/PID/cgroup")->required();
    add("detach", "End enforcement on this node, and stop the agent", detach);

    // The command's words go to it untouched: the parser would take "[a,b]" for a list.
    if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end() && words.front() == "run") {
        arguments.command.assign(dashes + 1, words.end());
        words.erase(dashes, words.end());
    }
    try {
        app.parse(std::vector(words.rbegin(), words.rend()));
    } catch (const CLI::Success &request) {
        return app.exit(request);
    } catch (const CLI::ParseError &error) {
        return report({inert(error.what()) + "; see --help"}, bad_input);
    }
    for (const auto &[subcommand, action] : actions) {
        if (subcommand->parsed()) {
            return action();
        }
    }
    return report({app.help()}, bad_input);
}

} // namespace
} // namespace bulkhead::cli

int main(int count, char **words) {
    using namespace bulkhead::cli;
    try {
        const int status = dispatch({words + 1, words + count});
        return fflush(stdout) == 0 ? status : report(bulkhead::fail_errno("cannot write the output").value(), failure);
    } catch (const std::exception &error) {
        return report({error.what()}, failure);
    }
}
