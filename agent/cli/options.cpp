#include "agent/cli/options.h"

#include "agent/cli/output.h"
#include "policy/text.h"

#include <CLI/CLI.hpp>

namespace bulkhead::cli {
namespace {

// An empty value is most often an unset shell variable, and must not read as "no flag".
CLI::Option *add_text(CLI::App *command, const char *name, std::string &value, const char *type, const char *help) {
    return command->add_option(name, value, help)->type_name(type)->check([](const std::string &text) {
        return text.empty() ? "the value is empty" : "";
    });
}

struct Grammar {
    enum Shared { json = 1, config = 2, state = 4 };

    CLI::App app{"Kernel-enforced file isolation between projects on shared storage.", "bulkhead"};
    Arguments arguments;
    sandbox::Options &options = arguments.run;
    int (*action)(const Arguments &) = nullptr;

    CLI::App *add(CLI::App &parent, const char *name, int (*function)(const Arguments &), int shared,
                  const char *help) {
        CLI::App *command = parent.add_subcommand(name, help)->callback([this, function] { action = function; });
        if ((shared & json) != 0) {
            command->add_flag("--json", arguments.json, "Print JSON");
        }
        if ((shared & config) != 0) {
            add_text(command, "--config", options.config_directory, "DIR", "The config folder [/etc/bulkhead]")
                ->envname("BULKHEAD_CONFIG");
        }
        if ((shared & state) != 0) {
            add_text(command, "--state-dir", arguments.state_directory, "DIR",
                     "Holds the denial store [/var/lib/bulkhead]");
        }
        return command;
    }

    void add_run() {
        CLI::App *command = add(app, "run", run, config, "Confine and execute a command: run [OPTIONS] -- CMD...");
        add_text(command, "--policy", options.policy_file, "FILE", "A sandbox policy");
        add_text(command, "--project", options.project, "NAME", "The project to run in");
        add_text(command, "--session", options.session, "NAME", "The value of ${SESSION}, and a label on denials");
        add_text(command, "--user", options.user, "NAME|self", "Who to run as, whatever the policy says");
        command->add_option("--ro", options.read_only, "A path to read and execute")
            ->type_name("PATH")
            ->allow_extra_args(false);
        command->add_option("--rw", options.read_write, "A path to change too")
            ->type_name("PATH")
            ->allow_extra_args(false);
        command->add_option("--layers", options.layers, "Exactly these layers, with commas between")
            ->delimiter(',')
            ->allow_extra_args(false)
            ->check(CLI::IsMember({"bpf", "landlock", "mounts"}));
    }

    void add_sandboxing() {
        CLI::App *command = add(app, "check", check, json, "Validate a file or a config folder, and print its rules");
        add_text(command, "path", arguments.path, "FILE|DIR", "What to check")->required();
        add(app, "doctor", doctor, json, "Try what this machine supports");
        command = add(app, "learn", learn, config | state,
                      "Write a policy for what was used: learn -- CMD..., or learn --project P");
        add_text(command, "-o,--output", arguments.output, "FILE", "Where to write it [stdout]");
        add_text(command, "--project", options.project, "NAME", "Learn from this project's stored denials");
    }

    void add_administration() {
        CLI::App *command =
            add(app, "agent", agent, config | state, "Enforce on this node, and log each denial to stdout");
        add_text(command, "--nri", arguments.nri_socket, "SOCKET",
                 "Guard all pods, and bind them through this NRI socket");
        add_text(command, "--metrics-address", arguments.listen, "ADDRESS", "Overrides agent.yaml");
        add(app, "status", status, json, "Succeed only while the agent answers and enforces");
        add(app, "reload", reload, 0, "Have the agent read the config folder now");
        add(app, "detach", detach, 0, "End enforcement on this node, and stop the agent")
            ->add_flag("--stay", arguments.stay, "Then wait for a signal, as a DaemonSet's pod must");
        command = add(app, "bind", bind_cgroup, 0, "Tie a cgroup to a project");
        add_text(command, "--project", options.project, "NAME", "The project")->required();
        add_text(command, "cgroup", arguments.path, "CGROUP", "As in /proc/PID/cgroup")->required();
        command = add(app, "unbind", unbind_cgroup, 0, "Release a cgroup from its project");
        add_text(command, "cgroup", arguments.path, "CGROUP", "As in /proc/PID/cgroup")->required();
    }

    void add_projects() {
        CLI::App &parent =
            *app.add_subcommand("project", "Show or change the config folder's projects")->require_subcommand(1);
        const auto named = [&](CLI::App *command) {
            add_text(command, "project", options.project, "NAME", "The project")->required();
            return command;
        };
        add(parent, "list", project_list, json | config, "List the projects");
        named(add(parent, "show", project_show, json | config, "Print one project's roots and rules"));
        add_text(add(parent, "apply", project_apply, config, "Add a project, or replace it"), "file", arguments.path,
                 "FILE", "A project file, or - for stdin")
            ->required();
        named(add(parent, "delete", project_delete, config,
                  "Delete a project; its workloads are then denied everything"));
        for (CLI::App *command :
             {add(parent, "add-root", project_add_root, config, "Give a project another root"),
              add(parent, "remove-root", project_remove_root, config, "Take a root from a project")}) {
            add_text(named(command), "path", arguments.path, "PATH", "The root, as the agent sees it")->required();
        }
    }

    void add_queries() {
        CLI::App *command = add(app, "denials", denials, json | state, "Show what was denied");
        add_text(command, "--project", options.project, "NAME", "Only this project's workloads");
        add_text(command, "--since", arguments.since, "TIME", "An age like 1h, or a time");
        add_text(command, "--until", arguments.until, "TIME", "An age like 1h, or a time");
        add_text(command, "--reason", arguments.reason, "REASON", "Such as cross_project or undeclared");
        add_text(command, "--path", arguments.path, "PREFIX", "Only this path and what lies beneath it");
        add_text(command, "--job", arguments.job, "ID", "Only this job");
        add_text(command, "--pod", arguments.pod, "NAME", "Only this pod");
        add_text(command, "--namespace", arguments.name_space, "NAME", "Only the pods of this namespace");
        auto *by = command->add_option("--by", arguments.by, "Count by these fields, with commas between")
                       ->type_name("FIELD")
                       ->delimiter(',');
        auto *from =
            command->add_option("--from", arguments.from, "Read agents' JSON logs, or - for stdin")->type_name("FILE");
        auto *fails = command->add_flag("--fail-if-any", arguments.fail_if_any, "Exit with 1 if any matches");
        command->add_flag("--follow", arguments.follow, "Go on with new ones as they come")->excludes(by, from, fails);

        command =
            add(app, "why", why, json | config | state, "Explain a verdict: why [OPTIONS] read|write|execute PATH");
        auto *denial = command->add_option("--denial", arguments.denial, "Explain a stored denial instead")
                           ->type_name("ID")
                           ->check(CLI::PositiveNumber);
        denial->excludes(
            add_text(command, "--project", options.project, "NAME", "For a workload of this project"),
            add_text(command, "--policy", options.policy_file, "FILE", "Under this sandbox policy"),
            command->add_option("--pid", arguments.pid, "For this running process")
                ->type_name("N")
                ->check(CLI::PositiveNumber),
            command->add_option("access", arguments.access)->check(CLI::IsMember({"read", "write", "execute"})));
        add_text(command, "--session", options.session, "NAME", "The value of ${SESSION}");
        add_text(command, "path", arguments.path, "PATH", "As the workload sees it");
    }
};

} // namespace

int dispatch(std::vector<std::string> words) {
    Grammar grammar;
    CLI::App &app = grammar.app;
    app.set_version_flag("--version", "bulkhead " BULKHEAD_VERSION);
    app.require_subcommand(0, 1);
    grammar.add_run();
    if (words.empty() || words.front() != "run") { // whose start-up time counts
        grammar.add_sandboxing();
        grammar.add_administration();
        grammar.add_projects();
        grammar.add_queries();
    }

    // The command's words go to it untouched: the parser would take "[a,b]" for a list.
    const auto dashes = std::ranges::find(words, "--");
    if (dashes != words.end() && (words.front() == "run" || words.front() == "learn")) {
        grammar.arguments.command.assign(dashes + 1, words.end());
        words.erase(dashes, words.end());
    }
    try {
        app.parse(std::vector(words.rbegin(), words.rend()));
    } catch (const CLI::Success &request) {
        return app.exit(request);
    } catch (const CLI::ParseError &error) {
        return report({inert(error.what()) + "; see --help"}, bad_input);
    }
    return grammar.action != nullptr ? grammar.action(grammar.arguments) : report({app.help()}, bad_input);
}

} // namespace bulkhead::cli
