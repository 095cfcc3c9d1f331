#include "policy/site.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

// Everywhere that some project's workloads may write.
RuleSet writable_places(const Config &config) {
    RuleSet writable;
    for (const auto &[name, project] : config.projects) {
        for (const Entries *entries : {&project.roots, &project.filesystem.entries}) {
            for (const Entry &entry : *entries) {
                if (entry.kind == Kind::read_write) {
                    writable[entry.path].rights = BH_WRITE;
                }
            }
        }
    }
    // Only a link outside all of them can be trusted to say where one of them really is.
    RuleSet resolved = writable;
    for (const auto &[path, rule] : writable) {
        const Resolved place = resolve(path);
        if (std::ranges::none_of(place.links, [&](const auto &link) { return rights_at(writable, parent_of(link)); })) {
            resolved[place.path] = rule;
        }
    }
    return resolved;
}

} // namespace

Result<Site> resolve_site(const Config &config) {
    const RuleSet writable = writable_places(config);
    Site site;
    for (const auto &directory : config.settings.partitioned) {
        const Resolved place = resolve(directory);
        TRY(check_case_sensitive(place, "partitioned"));
        site.owners.add_partition(place.path);
    }
    for (const auto &[name, project] : config.projects) {
        for (const Entry &root : TRY(resolve_for_project(project.roots, writable)).entries) {
            TRY(check_case_sensitive(resolve(root.path), root.origin));
            TRY(site.owners.add_root(name, root));
        }
        auto resolved = TRY(resolve_for_project(project.entries(), writable));
        site.entries[name] = std::move(resolved.entries);
        std::ranges::move(resolved.notes, std::back_inserter(site.notes));
    }
    for (const auto &[name, entries] : site.entries) {
        TRY(site.owners.check_entries(name, entries));
    }
    return site;
}

} // namespace bulkhead::policy
