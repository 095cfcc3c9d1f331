#include "agent/projects/projects.h"

#include "base/storage.h"
#include "base/text.h"
#include "policy/format/membership.h"

#include <algorithm>

namespace bulkhead::daemon {

constexpr const char *usual_job_scopes = "/*.slice/*slurmstepd.scope";

Projects::Projects(maps::Locator &locator, maps::Handover &handover, maps::Publisher &publisher,
                   maps::Registry &registry, policy::AgentPaths agent)
    : locator_(locator), handover_(handover), publisher_(publisher), registry_(registry), agent_(std::move(agent)),
      ids_(handover, registry), memory_(read_memory(handover)), job_scopes_(memory_.job_scopes) {}

Result<const policy::Project *> Projects::find(const std::string &name) const {
    const auto found = whole_.config.projects.find(name);
    if (found == whole_.config.projects.end()) {
        return fail("the agent knows no project {}", inert(name));
    }
    return &found->second;
}

Result<> Projects::resolve(policy::Site &site) {
    return os::watched([&]() -> Result<> {
        site = TRY(policy::resolve_site(whole_.config, memory_.links));
        agent_files_ = agent_.files();
        return {};
    });
}

// Such a root may be a symlink, whose target nothing guards. A stalled one that was followed before is as it was. Nor
// does a root count whose way is closed inside another root, as any workload can close it.
Result<std::set<std::string>> Projects::find_unfollowed_roots(const policy::Site &site) const {
    std::set<std::string> unfollowed;
    for (const auto &[path, error] : site.in_doubt) {
        const policy::Resolved place = site.resolutions.of(path);
        const auto root = site.owners.roots().find(place.path);
        if (root == site.owners.roots().end() || nearest(site.owners.roots(), parent_of(place.path)) != nullptr) {
            continue;
        }
        const auto is_as_it_was = [&]() -> Result<bool> {
            return owner_at(TRY(os::watched([&] { return locator_.of_path(place.path); }))) ==
                   owner_id(ids_.all(), root->second.project());
        };
        if (error != ETIMEDOUT || memory_.unfollowed_roots.contains(path) || !TRY(is_as_it_was())) {
            unfollowed.insert(path);
        }
    }
    return unfollowed;
}

// A job that the plugin cannot bind, as when the agent is down, still runs its epilog and adopts SSH sessions.
std::vector<std::string> Projects::job_patterns() const {
    std::vector<std::string> patterns;
    std::set<std::string> scopes = job_scopes_;
    if (whole_.config.settings.unmatched_jobs == policy::Unmatched::refused ||
        policy::count_accounts(whole_.config, 1) != 0) {
        scopes.insert(usual_job_scopes);
    }
    for (const std::string &scope : scopes) {
        // From Slurm 26.05 a job's cgroup is named by an id of 14 characters. slurmstepd begins in `system`.
        patterns.insert(patterns.end(), {scope + "/job_*", scope + "/s?????????????"});
    }
    return patterns;
}

// Only the next agent suffers from a record that does not fit, and each call tries again.
void Projects::remember(Memory memory) {
    if (memory != memory_ || !is_memory_written_) {
        memory_ = std::move(memory);
        is_memory_written_ = write_memory(handover_, memory_).has_value();
    }
}

Result<> Projects::anchor() {
    policy::Site site;
    TRY(resolve(site));
    for (const auto &[name, project] : whole_.config.projects) {
        TRY(id_of(name));
    }
    Memory memory{site.places_with_links(), whole_.config.discovered, TRY(find_unfollowed_roots(site)), job_scopes_};
    const GenerationSources sources{locator_, whole_.config, site, ids_.all(), agent_, registry_, job_patterns()};
    TRY(publisher_.publish(TRY(os::watched([&] { return make_generation(sources); }))));
    whole_.site = std::move(site);
    whole_.footprint = policy::Footprint::of(whole_.config, whole_.site.resolutions);
    whole_.footprint.add_common(whole_.config.settings, whole_.site.resolutions);
    remember(std::move(memory));
    return {};
}

Result<> Projects::keep_generation(policy::Config config) {
    if (!publisher_.has_generation()) {
        return fail("no configuration is in force");
    }
    whole_.config = std::move(config);
    return resolve(whole_.site);
}

std::vector<std::string> Projects::problems() const {
    std::vector<std::string> problems;
    if (const auto &open = whole_.site.problems; !open.empty()) {
        problems.push_back(open.front() +
                           (open.size() > 1 ? fmt::format("; `bulkhead check` names {} more", open.size() - 1) : ""));
    }
    if (const auto &roots = memory_.unfollowed_roots; !roots.empty() && whole_.site.in_doubt.contains(*roots.begin())) {
        problems.push_back(fail_with(whole_.site.in_doubt.at(*roots.begin()),
                                     "the root {}{} holds only as it is written, since the agent cannot reach it",
                                     inert(*roots.begin()),
                                     roots.size() > 1 ? fmt::format(", like {} more,", roots.size() - 1) : "")
                               .value()
                               .message);
    }
    for (const auto &[directory, instances] : whole_.config.discovered) {
        if (!instances.is_known() || (instances.is_remembered && instances.error != ETIMEDOUT)) {
            problems.push_back(
                fail_with(instances.error, "the projects in {} cannot be listed", inert(directory)).value().message);
        }
    }
    return problems;
}

Result<policy::Revision> Projects::revise(const policy::Change &change) const {
    policy::Revision revision = TRY(os::watched([&] { return policy::revise(whole_, change); }));
    const size_t before = policy::count_accounts(revision.before.config);
    const size_t others = policy::count_accounts(config(), before + 1) - before;
    if (others == 0 && (before == 0) != (policy::count_accounts(revision.after.config) == 0)) { // see job_patterns()
        return policy::bears_on_more("the jobs of no project");
    }
    return revision;
}

Result<> Projects::put_in_force(const policy::Revision &revision) {
    const policy::Part &after = revision.after;
    for (const auto &[name, project] : after.config.projects) {
        TRY(id_of(name));
    }
    const GenerationSources sources{locator_, after.config, after.site, ids_.all(), agent_, registry_};
    return publisher_.amend(TRY(os::watched([&] { return make_amendment(sources, revision); })));
}

Result<> Projects::amend(const policy::Revision &revision) {
    if (const auto amended = put_in_force(revision); !amended) {
        return fail_as(policy::needs_whole_folder, "{}", amended.error().message);
    }
    revision.merge_into(whole_);
    if (!revision.after.config.discovered.empty() ||
        revision.before.site.places_with_links() != revision.after.site.places_with_links()) {
        remember({site().places_with_links(), config().discovered, memory_.unfollowed_roots, memory_.job_scopes});
    }
    return {};
}

Result<> Projects::switch_to(policy::Config config) {
    std::swap(whole_.config, config);
    auto anchored = anchor();
    if (!anchored) {
        whole_.config = std::move(config);
    }
    return anchored;
}

} // namespace bulkhead::daemon
