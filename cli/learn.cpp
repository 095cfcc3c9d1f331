#include "base/text.h"
#include "cli/denial_source.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "sandbox/learn/observer.h"

namespace bulkhead::cli {
namespace {

struct Learned {
    std::string text;
    int status = success;
};

Result<Learned> from_command(const Arguments &arguments) {
    learn::Observer observer;
    const int status = TRY(learn::trace(arguments.command, arguments.output.empty() ? STDERR_FILENO : STDOUT_FILENO,
                                        [&](learn::Use use, const std::string &path) { observer.see(use, path); }));
    policy::LearnOptions options{.title =
                                     "Learned from one run of: " + inert(joined(arguments.command, " ").substr(0, 80))};
    options.granted = TRY(policy::resolve_for_sandbox(options.kept.with_presets(), false)).entries;
    options.home = os::find_user(std::to_string(geteuid())).value_or(os::User()).home;
    return Learned{policy::learned_policy(observer.usage(), options), status};
}

Result<Learned> from_store(const Arguments &arguments) {
    const std::string &name = arguments.run.project;
    const policy::Config config = TRY(policy::load_config(config_directory(arguments)));
    if (!config.projects.contains(name)) {
        return fail("there is no project {}", inert(name));
    }
    policy::Site site = TRY(policy::resolve_site(config));
    policy::Usage usage;
    std::map<std::string, int64_t> left_out;
    TRY(stored_denials(arguments, {.project = name}, 0, [&](const audit::Denial &denial) {
        const bool connects = denial.access == "connect" && denial.reason == "escape";
        if ((denial.reason != "undeclared" && denial.reason != "read_only" && !connects) || denial.partial ||
            !policy::normal_path(denial.path)) {
            left_out[denial.reason] += denial.count;
            return;
        }
        const std::string path =
            audit::changes_directory(denial) ? std::string(policy::parent_of(denial.path)) : denial.path;
        // A rule for what has gone again, such as a scratch directory, would not fit the next run.
        const policy::Resolved place = policy::resolve(path);
        const bool writes = denial.access == "write";
        if (place.error != ENOENT || writes) {
            usage.rights[place.error == ENOENT ? place.path.substr(0, place.reached) : place.path] |=
                connects ? BH_CONNECT : BH_READ | (writes ? BH_WRITE : 0);
        }
    }));
    std::erase_if(usage.rights, [&](const auto &use) { return site.owners.is_foreign(name, use.first); });
    left_out.erase("lookup");
    for (const auto &[reason, count] : left_out) {
        usage.notes.push_back(fmt::format("Not granted: {} accesses; see `bulkhead denials --project {} --reason {}`",
                                          count, name, reason));
    }
    const policy::Project &project = config.projects.at(name);
    policy::Entries granted = site.entries_of(project);
    return Learned{policy::learned_policy(
        usage, {.title = fmt::format("The rules of project {} ({}), widened for its denials on this node", name,
                                     project.origin),
                .kept = project.written_filesystem(),
                .granted = std::move(granted),
                .owners = std::move(site.owners)})};
}

} // namespace

int learn(const Arguments &arguments) {
    if (arguments.command.empty() == arguments.run.project.empty()) {
        return report({"learn needs either a command after --, or --project"}, bad_input);
    }
    // Before the command runs, which may take long.
    const auto directory = std::filesystem::absolute(arguments.output.empty() ? "." : arguments.output).parent_path();
    if (!arguments.output.empty() && access(directory.c_str(), W_OK) != 0) {
        return report(fail_errno("cannot write {}", inert(arguments.output)).value(), bad_input);
    }
    const auto learned = arguments.command.empty() ? from_store(arguments) : from_command(arguments);
    if (!learned) {
        const int cannot_start = learned.error().code == ENOENT ? not_found : cannot_execute;
        return report(learned.error(), arguments.command.empty() || learned.error().code == 0 ? failure : cannot_start);
    }
    const os::Fd file(arguments.output.empty() ? dup(STDOUT_FILENO) : creat(arguments.output.c_str(), 0666));
    if (!file || !os::write_all(file.get(), learned->text)) {
        notice(fail_errno("cannot write {}", inert(arguments.output)).value().message + "; the policy is:\n" +
               learned->text);
        return failure;
    }
    return learned->status;
}

} // namespace bulkhead::cli
