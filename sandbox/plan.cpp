#include "sandbox/plan.h"

#include "base/cgroups.h"
#include "base/storage.h"
#include "base/text.h"
#include "policy/decision/exposure.h"
#include "sandbox/landlock.h"
#include "sandbox/snapshots.h"

#include <sys/prctl.h>

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

Result<> find_layers(const Options &options, Plan &plan) {
    const bool is_chosen = !options.layers.empty();
    const auto wants = [&](const char *layer) { return !is_chosen || std::ranges::count(options.layers, layer) != 0; };
    plan.layers.mounts = wants("mounts");
    std::vector<std::string> &causes = plan.missing_layers;
    if (wants("bpf")) {
        if (auto agent = control::Client::connect()) {
            plan.agent = std::move(*agent);
            plan.layers.bpf = true;
        } else {
            causes.push_back(agent.error().message);
            if (agent.error().code != ENOENT) {
                plan.notes.push_back(agent.error().message);
            }
        }
    }
    if (wants("landlock")) {
        const auto abi = landlock_abi();
        plan.layers.landlock_abi = abi.value_or(0);
        if (!abi) {
            causes.push_back(abi.error().message);
        }
    }
    if (is_chosen && !causes.empty()) {
        return fail("a chosen layer is missing: {}", joined(causes, "; "));
    }
    return {};
}

// With no agent to ask, the outer launcher's variable is all that tells of a sandbox around this one.
std::string outer_project() {
    const char *name = getenv("BULKHEAD_PROJECT");
    return name != nullptr && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ? name : "";
}

Result<policy::Config> load_without_waiting(const std::string &directory) {
    const std::string real = policy::resolve(std::filesystem::absolute(directory).native()).path;
    os::probe_remote_mounts();
    os::insist_on(real);
    return policy::load_config(directory);
}

Result<> check_member(const policy::Project &project) {
    if (!os::is_member(os::own_credentials(), project.users, project.groups)) {
        return fail("user {} is not among the members of project {} ({})", geteuid(), project.name, project.origin);
    }
    return {};
}

// A sandbox of no project is kept out of every project's roots. The variable is anyone's to set, so it opens only those
// of a project that the user could name.
Result<> read_owners(const Options &options, Plan &plan) {
    plan.project.name = outer_project();
    const bool is_missing = access(options.config_directory.c_str(), F_OK) != 0 && errno == ENOENT;
    if (is_missing && !options.is_config_named && plan.project.name.empty()) {
        return {};
    }
    const auto config = load_without_waiting(options.config_directory);
    auto site = config ? policy::resolve_site(*config) : Failure(config.error());
    if (!site && options.is_config_named && plan.project.name.empty()) {
        return Failure(site.error());
    }
    if (!site) {
        plan.gaps.push_back("projects' roots are not hidden: " + site.error().message);
        return {};
    }
    if (const auto outer = config->find(plan.project.name); !outer || !check_member(**outer)) {
        plan.project.name.clear();
    }
    plan.owners = std::move(site->owners);
    return {};
}

Result<> read_project(const Options &options, Plan &plan) {
    if (const std::string outer = outer_project(); !outer.empty() && outer != options.project) {
        return fail("a confined process cannot change project");
    }
    const policy::Config config = TRY(load_without_waiting(options.config_directory));
    const auto found = config.projects.find(options.project);
    if (found == config.projects.end()) {
        return fail("there is no project {} in {}", inert(options.project), inert(options.config_directory));
    }
    const policy::Project &project = found->second;
    TRY(check_member(project));
    for (const policy::Entry &entry : project.entries()) { // its own storage is worth waiting for
        os::insist_on(policy::resolve(entry.path).path);
    }
    policy::Site site = TRY(policy::resolve_site(config));
    plan.project = describe_project(site, project);
    plan.owners = std::move(site.owners);
    std::ranges::move(policy::resolve_for_project(project.entries(), site.resolutions).flaws,
                      std::back_inserter(plan.notes));
    return {};
}

// Nothing can be mounted on a root whose storage hangs, so the whole of that mount is hidden in its place.
Result<> hide_stalled_roots(Plan &plan) {
    for (const policy::Entry &entry : plan.policy.filesystem.entries) {
        os::insist_on(policy::resolve(entry.path).path);
    }
    PathMap<bool> stalled;
    for (const std::string &point : os::stalled_places()) {
        if (plan.owners.is_protected(point) && !plan.owners.root_of(point)) {
            stalled[point] = true;
            plan.gaps.push_back(fmt::format(
                "the storage at {} does not answer, so all of it is hidden, and no root's symlink in it is followed",
                inert(point)));
        }
    }
    if (stalled.empty()) {
        return {};
    }
    policy::Owners owners;
    owners.set_snapshot_names(plan.owners.snapshot_names());
    for (const auto &[path, claim] : plan.owners.roots()) {
        TRY(nearest(stalled, path) != nullptr
                ? Result<>()
                : owners.add_root(claim.project, {policy::Kind::read_write, path, claim.origin}));
    }
    for (const auto &[path, unused] : stalled) {
        owners.hide(path, "stalled");
    }
    for (const auto &[path, unused] : plan.owners.partitions()) {
        if (nearest(stalled, path) == nullptr) {
            owners.add_partition(path);
        }
    }
    plan.owners = std::move(owners);
    return {};
}

// A mount cannot cover a name in each snapshot, so it covers their directory. On a local disk, one beside a denied path
// is more likely a program's own.
void hide_snapshots(Plan &plan) {
    std::vector<std::string> hidden;
    for (const auto &[path, claim] : plan.owners.roots()) {
        if (claim.project.empty() || claim.project != plan.project.name) {
            hidden.push_back(path);
        }
    }
    for (const auto &[path, unused] : plan.owners.partitions()) {
        hidden.push_back(path);
    }
    std::vector<os::Mount> mounts;
    for (const policy::Entries *entries : {&plan.project.entries, &plan.policy.filesystem.entries}) {
        for (const policy::Entry &entry : *entries) {
            if (entry.kind != policy::Kind::deny) {
                continue;
            }
            if (mounts.empty()) {
                mounts = os::read_mounts().value_or(mounts);
            }
            const std::string path = policy::resolve(entry.path).path;
            if (const os::Mount mount = os::mount_at(mounts, path); os::is_remote(mount) || mount.type == "zfs") {
                hidden.push_back(path);
            }
        }
    }
    for (const std::string &directory : snapshot_directories_above(hidden, plan.owners.snapshot_names())) {
        plan.owners.hide(directory, "snapshots");
    }
}

void warn_of_spanning_rules(Plan &plan) {
    for (const policy::Entries *entries : {&plan.project.entries, &plan.policy.filesystem.entries}) {
        std::ranges::move(find_spanning_rules(plan.owners, plan.project.name, *entries),
                          std::back_inserter(plan.notes));
    }
}

Result<> read_policy(const Options &options, Plan &plan) {
    if (options.policy_file.empty() && options.user.empty()) {
        return {}; // nothing needs the name service, which may be far away
    }
    std::optional<policy::Document> document;
    if (!options.policy_file.empty()) {
        document = TRY(policy::read_yaml(options.policy_file));
        plan.policy = TRY(policy::parse_sandbox_policy(*document, policy::unexpanded_variables()));
    }
    plan.identity = TRY(options.user.empty() ? choose_identity(plan.policy.user, plan.policy.group)
                                             : choose_identity(options.user == "self" ? "" : options.user, ""));
    if (document) { // again, now that it is known whose ${HOME} is meant
        const policy::Variables variables = {
            {"USER", plan.identity.user.name},
            {"HOME", plan.identity.user.home},
            {"PROJECT", plan.project.name},
            {"SESSION", options.session},
            {"JOB_ID", !plan.project.job.empty() ? plan.project.job
                                                 : os::job_of_cgroup(os::cgroup_of_process(getpid()).value_or(""))}};
        plan.policy = TRY(policy::parse_sandbox_policy(*document, variables));
    }
    return {};
}

// Unlike a file's, a flag's path may be relative or hold `..`, which means what it does to the kernel.
Result<> add_flag(policy::Entries &entries, policy::Kind kind, const std::string &path, const std::string &origin) {
    std::error_code error;
    std::filesystem::path whole = std::filesystem::absolute(path, error);
    if (!error && std::find(whole.begin(), whole.end(), "..") != whole.end()) {
        whole = std::filesystem::weakly_canonical(whole, error);
    }
    if (error) {
        return fail_with(error.value(), "{}", origin);
    }
    entries.push_back({kind, TRY(normal_path(whole.native())), origin});
    return {};
}

Result<> add_flags(const Options &options, Plan &plan) {
    policy::Entries &entries = plan.policy.filesystem.entries;
    const auto origin = [](const char *flag, const std::string &path) { return flag + inert(path.substr(0, 100)); };
    for (const std::string &path : options.read_only) {
        TRY(add_flag(entries, policy::Kind::read_only, path, origin("--ro ", path)));
    }
    for (const std::string &path : options.read_write) {
        TRY(add_flag(entries, policy::Kind::read_write, path, origin("--rw ", path)));
    }
    const bool is_unsaid = options.policy_file.empty() && entries.empty();
    plan.has_rules = !is_unsaid || options.project.empty();
    if (plan.has_rules && (is_unsaid || plan.policy.filesystem.include_workdir)) {
        TRY(add_flag(entries, policy::Kind::read_write, ".", "the working directory"));
        // A rule that names the directory says more than this default does.
        const auto names_it = [&](const policy::Entry &entry) {
            return entry.path == entries.back().path && entry.kind != policy::Kind::no_execute;
        };
        if (std::ranges::count_if(entries, names_it) > 1) {
            entries.pop_back();
        }
    }
    return policy::check_entries(entries);
}

} // namespace

Result<policy::Entries> entries_of_policy(Options options) {
    Plan plan{.project = {options.project}};
    options.user = geteuid() == 0 ? "" : "self";
    TRY(read_policy(options, plan));
    TRY(add_flags(options, plan));
    return plan.policy.filesystem.with_presets();
}

control::ProjectInfo describe_project(const policy::Site &site, const policy::Project &project) {
    return {project.name, project.mode == policy::Mode::audit, site.entries_of(project), project.views};
}

Result<> make_plan(const Options &options, Plan &plan) {
    TRY(find_layers(options, plan));
    if (plan.agent) {
        plan.project = TRY(plan.agent->call(control::ProjectRequest{options.project}));
    } else if (!options.project.empty()) {
        TRY(read_project(options, plan));
    } else {
        TRY(read_owners(options, plan));
    }
    TRY(read_policy(options, plan));
    TRY(add_flags(options, plan));
    if (options.is_job_step || std::ranges::count(plan.policy.filesystem.presets, "slurm") != 0) {
        std::ranges::copy(plan.project.job_entries, std::back_inserter(plan.policy.filesystem.entries));
    }
    warn_of_spanning_rules(plan);
    if (!plan.agent) {
        TRY(hide_stalled_roots(plan));
        hide_snapshots(plan);
    }
    return {};
}

} // namespace bulkhead::sandbox
