#include "policy/folder/site.h"

#include "base/text.h"
#include "policy/decision/presets.h"
#include "policy/folder/second_mounts.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

using Places = PathMap<Resolved>;

struct Resolver {
    Site &site;
    const Places &earlier;

    Resolved follow(const std::string &path) const {
        Resolved place = resolve_for_others(path);
        if (!place.is_in_doubt()) {
            return place;
        }
        site.in_doubt[path] = place.error;
        const auto known = earlier.find(path);
        const bool continues = known != earlier.end() && known->second.links.size() > place.links.size() &&
                               std::equal(place.links.begin(), place.links.end(), known->second.links.begin());
        return continues ? known->second : place;
    }

    void add(const std::string &path) const {
        if (!site.resolutions.places.contains(path)) {
            site.resolutions.places.emplace(path, follow(path));
        }
    }

    void add_root(const std::string &path) const {
        if (Resolved place = follow(path); place.error != 0 || !place.links.empty()) {
            site.resolutions.places.emplace(path, std::move(place));
        }
    }
};

// The symlinks on declared paths that lie where some project's workloads may write.
std::set<std::string> replaceable_links(const Config &config, const Resolutions &resolutions) {
    PathMap<bool> declared;
    for (const auto &[name, project] : config.projects) {
        for (const Entries *entries : {&project.roots, &project.filesystem.entries}) {
            for (const Entry &entry : *entries) {
                if (entry.kind == Kind::read_write) {
                    declared.emplace(entry.path, true);
                }
            }
        }
    }
    const auto is_declared = [&](const std::string &link) { return nearest(declared, parent_of(link)) != nullptr; };
    // Only a link outside all of them can be trusted to say where one of them really is.
    PathMap<bool> targets;
    for (const auto &[path, unused] : declared) {
        if (const Resolved place = resolutions.of(path);
            !place.links.empty() && std::ranges::none_of(place.links, is_declared)) {
            targets.emplace(place.path, true);
        }
    }
    std::set<std::string> links;
    for (const auto &[path, place] : resolutions.places) {
        std::ranges::copy_if(place.links, std::inserter(links, links.end()), [&](const std::string &link) {
            return is_declared(link) || nearest(targets, parent_of(link)) != nullptr;
        });
    }
    return links;
}

void resolve_paths(const Config &config, const Resolver &resolver) {
    Site &site = resolver.site;
    for (const std::string &directory : config.settings.partitioned) {
        resolver.add(directory);
    }
    for (const auto &[name, project] : config.projects) {
        for (const Entry &root : project.roots) {
            resolver.add_root(root.path);
        }
        for (const Entry &entry : project.filesystem.with_presets()) {
            resolver.add(entry.path);
        }
        for (const Share &share : project.shares) {
            resolver.add(share.path);
        }
    }
    site.resolutions.replaceable = replaceable_links(config, site.resolutions);
}

// Rule 1 would hide it from every other workload.
void find_roots_over_presets(const Config &config, Site &site) {
    std::map<std::string, std::set<std::string_view>> users = {{"system", {""}}}; // any sandbox may have that one
    for (const auto &[name, project] : config.projects) {
        for (const std::string &preset : project.filesystem.presets) {
            if (std::set<std::string_view> &names = users[preset]; names.size() < 2) {
                names.insert(name);
            }
        }
    }
    std::set<std::string> reported;
    for (const auto &[preset, names] : users) {
        for (const Entry &entry : preset_entries(preset)) {
            const auto *root = nearest(site.owners.roots(), site.resolutions.of(entry.path).path);
            if (root != nullptr && names.size() > names.count(root->second.project()) &&
                reported.insert(root->first).second) {
                site.flaws.push_back(
                    fmt::format("{}: the root {} would take {} of the preset {} from all other workloads",
                                root->second.origin(), inert(root->first), entry.path, preset));
            }
        }
    }
}

} // namespace

PathMap<Resolved> Site::places_with_links() const {
    Places places;
    std::ranges::copy_if(resolutions.places, std::inserter(places, places.end()),
                         [](const auto &place) { return !place.second.links.empty(); });
    return places;
}

bool Site::is_current(const std::string &path) const {
    const Resolved now = resolve_for_others(path);
    const auto doubt = in_doubt.find(path);
    if (now.is_in_doubt()) {
        return now.error == ETIMEDOUT || (doubt != in_doubt.end() && doubt->second == now.error);
    }
    return doubt == in_doubt.end() && now == resolutions.of(path);
}

Entries Site::entries_of(const Project &project) const {
    Entries entries = resolve_for_project(project.entries(), resolutions).entries;
    std::ranges::move(shares.with(project.name), std::back_inserter(entries));
    return entries;
}

ProjectTerms Site::terms_of(const Project &project) const {
    return {project.name, project.mode, entries_of(project), project.origin.substr(0, project.origin.rfind(':'))};
}

PathMap<AgentFile> AgentPaths::files() const {
    const auto real = [](const std::string &path) { return resolve(std::filesystem::absolute(path).native()).path; };
    return {{real(state_directory), AgentFile::secret},
            {real(config_directory + "/agent.yaml"), AgentFile::read_only},
            {real(config_directory + "/projects"), AgentFile::read_only},
            {real(socket), AgentFile::read_only}};
}

Result<Site> resolve_site(const Config &config, const Places &earlier) {
    Site site{.mounts = TRY(os::read_mounts()), .flaws = config.flaws};
    site.owners.set_snapshot_names(config.settings.snapshots);
    const Resolver resolver{site, earlier};
    resolve_paths(config, resolver);
    const Places &places = site.resolutions.places;
    for (const auto &directory : config.settings.partitioned) {
        TRY(check_case_sensitive(places.at(directory), "partitioned"));
        site.owners.add_partition(places.at(directory).path);
    }
    for (const auto &[name, project] : config.projects) {
        const Entries roots = resolve_for_project(project.roots, site.resolutions).entries;
        TRY(check_for_project(roots));
        for (size_t index = 0; index < roots.size(); index++) {
            const Entry &root = roots[index];
            if (root.path != project.roots[index].path) {
                resolver.add_root(root.path);
            }
            TRY(check_case_sensitive(site.resolutions.of(root.path), root.origin));
            TRY(site.owners.add_root(name, root));
        }
    }
    for (const auto &[name, project] : config.projects) {
        auto resolved = resolve_for_project(project.entries(), site.resolutions);
        TRY(check_for_project(resolved.entries));
        TRY(site.owners.check_entries(name, resolved.entries));
        for (std::string &note : resolved.notes) {
            site.notes.emplace(name, std::move(note));
        }
        std::ranges::move(resolved.flaws, std::back_inserter(site.flaws));
    }
    find_roots_over_presets(config, site);
    Joined joined = join_second_mounts(site.mounts, site.owners);
    for (const std::string &root : joined.roots) {
        resolver.add_root(root);
    }
    site.unjoined = std::move(joined.notes);
    site.shares = Shares::resolve(config, site.resolutions, site.owners, site.mounts, site.notes);
    return site;
}

} // namespace bulkhead::policy
