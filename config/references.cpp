#include "config/references.h"

#include "policy/decision/patterns.h"
#include "policy/decision/presets.h"
#include "policy/format/objects.h"

namespace bulkhead::config {
namespace {

void add_links(ReferenceIndex &references, const Resolved &place) {
    for (const std::string &link : place.links) {
        references.links[link]++;
        references.reached[link]++;
    }
}

void add_place(ReferenceIndex &references, const std::string &path, Kind kind, const Resolutions &resolutions) {
    const Resolved place = resolutions.of(path);
    references.places[path]++;
    add_links(references, place);
    for (const std::string_view spelling : {place_of(path), place_of(place.path)}) {
        references.reached[std::string(spelling)]++;
        if (kind == Kind::read_write) {
            references.writable[std::string(spelling)]++;
        }
    }
}

void add_linked_roots(ReferenceIndex &references, const Entries &roots, const Resolutions &resolutions) {
    for (const Entry &root : roots) {
        if (const auto place = resolutions.places.find(root.path);
            place != resolutions.places.end() && !place->second.links.empty()) {
            references.linked_roots[root.path]++;
            add_links(references, place->second);
        }
    }
}

void add_claim(ReferenceIndex &references, const std::string &path, const Resolutions &resolutions) {
    references.claims[path]++;
    references.claims[resolutions.of(path).path]++;
}

void add_project(ReferenceIndex &references, const Project &project, const Resolutions &resolutions) {
    add_linked_roots(references, project.roots, resolutions);
    for (const Entry &entry : project.filesystem.entries) {
        add_place(references, entry.path, entry.kind, resolutions);
    }
    for (const Share &share : project.shares) {
        add_place(references, share.path, Kind::share, resolutions);
    }
    for (const View &view : project.views) {
        references.reached[view.source]++;
    }
    for (const std::string &pattern : project.match.cgroups) {
        references.selectors["cgroup " + pattern]++;
    }
    for (const std::string &account : project.match.slurm_accounts) {
        references.selectors["account " + account]++;
    }
    for (const std::string &prefix : project.object_prefixes) {
        references.prefixes[normal_prefix(prefix).value()]++;
    }
}

} // namespace

ReferenceIndex ReferenceIndex::of(const Config &config, const Resolutions &resolutions) {
    ReferenceIndex references;
    for (const auto &[name, project] : config.projects) {
        add_project(references, project, resolutions);
    }
    for (const auto &[file, hidden] : config.hidden) {
        add_linked_roots(references, hidden.roots, resolutions);
        for (const Entry &root : hidden.roots) {
            add_claim(references, root.path, resolutions);
        }
    }
    for (const auto &[link, is_trusted] : config.links) {
        add_claim(references, link, resolutions);
        add_links(references, resolutions.of(link));
    }
    return references;
}

void ReferenceIndex::add_common(const Settings &settings, const Resolutions &resolutions) {
    for (const std::string &directory : settings.partitioned) {
        places[directory]++;
        add_links(*this, resolutions.of(directory));
    }
    for (const std::string &preset : preset_names()) {
        for (const Entry &entry : preset_entries(preset)) {
            add_place(*this, entry.path, entry.kind, resolutions);
        }
    }
}

void ReferenceIndex::replace(const ReferenceIndex &before, const ReferenceIndex &after) {
    for (const auto kind : {&ReferenceIndex::places, &ReferenceIndex::reached, &ReferenceIndex::links,
                            &ReferenceIndex::writable, &ReferenceIndex::linked_roots, &ReferenceIndex::claims,
                            &ReferenceIndex::selectors, &ReferenceIndex::prefixes}) {
        Counts &counts = this->*kind;
        for (const auto &[name, count] : after.*kind) {
            counts[name] += count;
        }
        for (const auto &[name, count] : before.*kind) {
            counts.at(name) -= count;
            if (counts.at(name) == 0) {
                counts.erase(name);
            }
        }
    }
}

} // namespace bulkhead::config
