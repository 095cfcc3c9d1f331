#include "base/fd.h"
#include "base/text.h"
#include "base/users.h"
#include "cli/commands.h"
#include "cli/denial_source.h"
#include "cli/fleet_address.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "config/files.h"
#include "policy/format/config.h"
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
    std::string output, project;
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
    const std::string &name = options.project;
    const policy::Config config = TRY(config::load_config(options.folders.config()));
    const policy::Project &project = *TRY(policy::find_project_with_hint(config, name));
    site::Site site = TRY(site::resolve_site(config));
    learn::Usage usage;
    std::map<std::string, int64_t> left_out;
    const auto add_denial = [&](const denials::Denial &denial) {
        if (denial.operation == "stat" && denial.reason != "cross_project") { // access(2) only asks
            return;
        }
        const bool is_shared = !denial.owner_project.empty() && denial.owner_project != name;
        const bool connects = denial.access == "connect" && denial.reason == "escape";
        if ((denial.reason != "undeclared" && denial.reason != "read_only" && !connects) || denial.partial ||
            is_shared || !normal_path(denial.path_for_rules())) {
            left_out[denial.reason] += denial.count;
            return;
        }
        const std::string &file = denial.path_for_rules();
        const std::string path = denials::changes_directory(denial) ? std::string(parent_of(file)) : file;
        // A rule for what has gone again, such as a scratch directory, would not fit the next run.
        const site::Resolved place = site::resolve(path);
        const bool writes = denial.access == "write";
        if (place.error != ENOENT || writes) {
            usage.rights[place.error == ENOENT ? place.path.substr(0, place.reached) : place.path] |=
                connects ? BH_CONNECT : BH_READ | (writes ? BH_WRITE : 0);
        }
    };
    const bool asks_fleet = options.fleet.is_known() && options.folders.given_state.empty();
    if (asks_fleet) {
        TRY(TRY(options.fleet.open())->read({.project = name}, add_denial));
    } else {
        TRY(stored_denials(options.folders, {.project = name}, 0, add_denial));
    }
    left_out.erase("lookup");
    for (const auto &[reason, count] : left_out) {
        usage.notes.push_back(fmt::format("Not granted: {} accesses; see `bulkhead denials --project {} --reason {}`",
                                          count, name, reason));
    }
    const policy::Mounts mounts(TRY(os::read_mounts()));
    return Learned{
        learned_policy(usage, {.title = fmt::format("The rules of project {} ({}), widened for its denials on {}", name,
                                                    project.origin, asks_fleet ? "every node" : "this node"),
                               .kept = project.written_filesystem(),
                               .subject = policy::make_subject(site.terms_of(project), {}, mounts),
                               .owners = std::move(site.owners),
                               .mounts = mounts})};
}

int write_policy(const LearnOptions &options) {
    if (options.command.empty() == options.project.empty()) {
        return report({"learn needs either a command after --, or --project"}, bad_input);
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
    auto [command, options] =
        program.add("learn", write_policy, "Write a policy for what was used: learn -- CMD..., or learn --project P");
    options.folders.add_config_option(command);
    Option state = options.folders.add_state_option(command);
    command.text("-o,--output", options.output, "FILE", "Where to write it [stdout]");
    Option project = command.text("--project", options.project, "NAME", "Learn from this project's stored denials");
    options.fleet.add_option(command)->needs(project)->excludes(state);
    command.flag("--open-network", options.open_network, "Neither watch the command's hosts nor restrict them")
        ->excludes(project);
    command.rest(options.command);
}

} // namespace bulkhead::cli
