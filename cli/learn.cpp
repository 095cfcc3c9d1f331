#include "base/fd.h"
#include "base/text.h"
#include "base/users.h"
#include "cli/commands.h"
#include "cli/learn_projects.h"
#include "cli/output.h"
#include "sandbox/learn/hosts.h"
#include "sandbox/learn/observer.h"
#include "sandbox/spec/home.h"
#include "site/site.h"
#include <CLI/CLI.hpp>

namespace bulkhead::cli {
namespace {

struct LearnOptions {
    Folders folders;
    FleetAddress fleet;
    std::string output, project, shared, since;
    std::vector<std::string> command;
    bool open_network = false;
};

struct Learned {
    std::string text;
    int status = success;
};

Result<Learned> from_command(const LearnOptions &options) {
    const Result<learn::HostWatch> hosts = options.open_network ? fail("") : learn::HostWatch::start();
    if (!hosts && !options.open_network) {
        if (hosts.error().code == ENETDOWN) {
            return fail("{}; add --open-network to learn only the files", hosts.error().message);
        }
        notice("the policy leaves the network open, since its use cannot be watched: " + hosts.error().message);
    }
    learn::Observer observer;
    const int status = TRY(learn::trace(options.command, options.output.empty() ? STDERR_FILENO : STDOUT_FILENO,
                                        [&](learn::Use use, const std::string &path) { observer.see(use, path); }));
    learn::LearnOptions learning{.title =
                                     "Learned from one run of: " + quote(joined(options.command, " ").substr(0, 80))};
    const policy::RuleSet presets =
        policy::compile_rules(TRY(site::resolve_for_sandbox(learning.kept.with_presets(), false)).entries);
    learning.subject = policy::make_subject({}, {.sandboxes = {presets}}, learning.mounts);
    const std::string home = sandbox::own_home();
    learning.home =
        site::resolve(home.empty() ? os::find_user(std::to_string(geteuid())).value_or(os::User()).home : home).path;
    learning.keys = sandbox::keys_in_home(learning.home);
    learning.start_up_files = sandbox::start_up_files_in_home(learning.home);
    learning.exists = [](const std::string &path) { return access(path.c_str(), F_OK) == 0; };
    learning.warn = notice;
    return Learned{learned_policy(observer.usage(learning.home), learning) + (hosts ? hosts->sections() : ""), status};
}

Result<Learned> from_store(const LearnOptions &options) {
    return Learned{
        TRY(learn_from_denials({options.folders, options.fleet, options.project, options.shared, options.since}))};
}

int write_policy(const LearnOptions &options) {
    if (options.command.empty() == (options.project.empty() && options.shared.empty()) ||
        (!options.command.empty() && !options.since.empty())) {
        return report(
            {"learn needs either a command after --, or else --project or --template; only those take --since"},
            bad_input);
    }
    // Before the command runs, which may take long.
    const auto directory = std::filesystem::absolute(options.output.empty() ? "." : options.output).parent_path();
    if (!options.output.empty() && access(directory.c_str(), W_OK) != 0) {
        return report(fail_errno("cannot write {}", quote(options.output)).value(), bad_input);
    }
    const auto learned = options.command.empty() ? from_store(options) : from_command(options);
    if (!learned) {
        const int cannot_start = learned.error().code == ENOENT ? not_found : cannot_execute;
        return report(learned.error(), options.command.empty() || learned.error().code == 0 ? failure : cannot_start);
    }
    if (learned->status != success && access(options.output.c_str(), F_OK) == 0) {
        notice(fmt::format("the command failed, so {} is kept; this run's policy is:\n{}", quote(options.output),
                           learned->text));
        return learned->status;
    }
    const os::Fd file(options.output.empty() ? dup(STDOUT_FILENO) : creat(options.output.c_str(), 0666));
    if (!file || !os::write_all(file.get(), learned->text)) {
        const std::string cause = errno_text(errno);
        notice(fmt::format("cannot write {}: {}; the policy is:\n{}", quote(options.output), cause, learned->text));
        return failure;
    }
    return learned->status;
}

} // namespace

void add_learn(Command &program) {
    auto [command, options] = program.add(
        "learn", write_policy, "Write a policy for what was used: learn -- CMD..., --project P or --template DIR");
    options.folders.add_config_option(command);
    Option state = options.folders.add_state_option(command);
    command.text("-o,--output", options.output, "FILE", "Where to write it [stdout]");
    Option project = command.text("--project", options.project, "NAME", "Learn from this project's stored denials");
    Option shared =
        command.text("--template", options.shared, "DIR", "The same, for all projects of the template for DIR")
            ->excludes(project);
    command.text("--since", options.since, "TIME", "Only from the denials since then, like 7d");
    options.fleet.add_option(command)->excludes(state);
    command.flag("--open-network", options.open_network, "Neither watch the command's hosts nor restrict them")
        ->excludes(project, shared);
    command.rest(options.command);
}

} // namespace bulkhead::cli
