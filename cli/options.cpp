#include "cli/options.h"

#include "base/text.h"
#include "cli/output.h"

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
            add_text(command, "--config", options.config_directory, "DIR",
                     "The config folder [$BULKHEAD_CONFIG, or /etc/bulkhead]");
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
        add_text(command, "--metrics-address", arguments.metrics_address, "ADDRESS", "Overrides agent.yaml");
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
        CLI::App *apply = add(parent, "apply", project_apply, config, "Add a project, or replace it");
        add_text(apply, "file", arguments.path, "FILE", "A project file, or - for stdin")->required();
        apply->add_flag("--new", arguments.is_new, "Refuse to replace one");
        named(add(parent, "delete", project_delete, config,
                  "Delete a project; its workloads are then denied everything"));
        for (CLI::App *command :
             {add(parent, "add-root", project_add_root, config, "Give a project another root"),
              add(parent, "remove-root", project_remove_root, config, "Take a root from a project")}) {
            add_text(named(command), "path", arguments.path, "PATH", "The root, as the agent sees it")->required();
        }
        add_text(named(add(parent, "add-prefix", project_add_prefix, config,
                           "Give a project another prefix of object keys")),
                 "prefix", arguments.path, "PREFIX", "Like s3://bucket/prefix/")
            ->required();
    }

    void add_boundary() {
        CLI::App *command = add(app, "gateway", gateway, config,
                                "Serve each project its own files over HTTP, and log each refusal to stdout");
        add_text(command, "--root", arguments.path, "DIR", "The shared volume, which holds sessions/")->required();
        command->add_option("--listen", arguments.addresses, "HOST:PORT or unix:PATH; may be repeated [127.0.0.1:9465]")
            ->type_name("ADDRESS")
            ->allow_extra_args(false);
        add_text(command, "--token-file", arguments.token_file, "FILE",
                 "The bearer token of callers that are not confined");
        add_text(command, "--project-header", arguments.project_header, "NAME",
                 "Names the caller's project [X-Project-Id]");

        command = add(app, "authorize", authorize, json | config,
                      "Succeed if a project may use them all: authorize [OPTIONS] -- PATH|s3://BUCKET/KEY...");
        add_text(command, "--project", options.project, "NAME", "The project [the caller's own]");
        command->add_flag("--write", arguments.is_write, "To change them, not only to read");

        command =
            add(*app.add_subcommand("export", "Print a project's limits for another system")->require_subcommand(1),
                "iam", export_iam, config, "An AWS IAM policy for its object prefixes");
        add_text(command, "--project", options.project, "NAME", "The project")->required();
    }

    void add_migration() {
        CLI::App *copy =
            add(app, "migrate", migrate_sessions, json | config, "Copy sessions into a directory for each project");
        copy->add_flag("--dry-run", arguments.is_dry_run, "Check and print the plan, and change nothing");
        for (CLI::App *command :
             {copy, add(app, "verify", verify, json | config,
                        "Compare a migration with its source or, with no map, search the projects' roots")}) {
            auto *from =
                add_text(command, "--from", arguments.source, "DIR", "The shared volume, which holds sessions/");
            auto *to =
                add_text(command, "--to", arguments.target, "DIR", "Holds a directory for each project")->needs(from);
            from->needs(add_text(command, "--map", arguments.map, "FILE", "A CSV of session_id,project_id")->needs(to))
                ->required(command == copy);
            command->add_option("--jobs", arguments.threads, "Sessions at a time [8]")
                ->type_name("N")
                ->check(CLI::Range(1, 256));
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
    // Not the parser's own reading of variables, which lets every other command's option overwrite a flag.
    if (const char *directory = getenv("BULKHEAD_CONFIG")) {
        grammar.options.config_directory = directory;
    }
    grammar.add_run();
    if (words.empty() || words.front() != "run") { // whose start-up time counts
        grammar.add_sandboxing();
        grammar.add_administration();
        grammar.add_projects();
        grammar.add_queries();
        grammar.add_boundary();
        grammar.add_migration();
    }

    // The command's words go to it untouched: the parser would take "[a,b]" for a list.
    const auto dashes = std::ranges::find(words, "--");
    if (dashes != words.end() && (words.front() == "run" || words.front() == "learn" || words.front() == "authorize")) {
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
