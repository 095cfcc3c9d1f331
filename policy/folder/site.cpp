#include "policy/folder/site.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

using Places = PathMap<Resolved>;

void resolve_once(Places &places, const std::string &path) {
    if (!places.contains(path)) {
        places.emplace(path, resolve(path));
    }
}

void resolve_root(Places &places, const std::string &path) {
    if (Resolved place = resolve(path); place.error != 0 || !place.links.empty()) {
        places.emplace(path, std::move(place));
    }
}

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

void resolve_paths(const Config &config, Site &site) {
    Places &places = site.resolutions.places;
    for (const std::string &directory : config.settings.partitioned) {
        resolve_once(places, directory);
    }
    for (const auto &[name, project] : config.projects) {
        for (const Entry &root : project.roots) {
            resolve_root(places, root.path);
        }
        for (const Entry &entry : project.filesystem.with_presets()) {
            resolve_once(places, entry.path);
        }
        for (const View &view : project.views) {
            site.reached_indirectly.emplace(view.source, true);
        }
    }
    for (const auto &[path, place] : places) {
        for (const std::string &link : place.links) {
            site.reached_indirectly.insert({{link, true}, {place.path, true}});
        }
    }
    site.resolutions.replaceable = replaceable_links(config, site.resolutions);
}

} // namespace

Entries Site::entries_of(const Project &project) const {
    return resolve_for_project(project.entries(), resolutions).entries;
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

bool Site::is_vacant(const std::string &path) const {
    const auto any = [](const auto & /*entry*/) { return true; };
    const Resolved place = resolve(path);
    return place.links.empty() && nearest(owners.roots(), path) == nullptr && owners.is_protected(parent_of(path)) &&
           !owners.is_protected(path) && !any_within(resolutions.places, path, any) &&
           !any_within(reached_indirectly, path, any) && check_case_sensitive(place, "");
}

Result<> Site::add_root(const std::string &project, const Entry &root) {
    resolve_root(resolutions.places, root.path);
    auto resolved = resolve_for_project({root}, resolutions);
    std::ranges::move(resolved.notes, std::back_inserter(notes));
    return owners.add_root(project, root);
}

Result<Site> resolve_site(const Config &config) {
    Site site;
    resolve_paths(config, site);
    Places &places = site.resolutions.places;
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
                resolve_root(places, root.path);
            }
            TRY(check_case_sensitive(site.resolutions.of(root.path), root.origin));
            TRY(site.owners.add_root(name, root));
        }
    }
    for (const auto &[name, project] : config.projects) {
        auto resolved = resolve_for_project(project.entries(), site.resolutions);
        TRY(check_for_project(resolved.entries));
        TRY(site.owners.check_entries(name, resolved.entries));
        std::ranges::move(resolved.notes, std::back_inserter(site.notes));
    }
    return site;
}

} // namespace bulkhead::policy
