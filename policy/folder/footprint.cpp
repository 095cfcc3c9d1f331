#include "policy/folder/footprint.h"

#include "policy/decision/patterns.h"
#include "policy/decision/presets.h"
#include "policy/format/objects.h"

namespace bulkhead::policy {
namespace {

void add_links(Footprint &footprint, const Resolved &place) {
    for (const std::string &link : place.links) {
        footprint.links[link]++;
        footprint.reached[link]++;
    }
}

void add_place(Footprint &footprint, const std::string &path, Kind kind, const Resolutions &resolutions) {
    const Resolved place = resolutions.of(path);
    footprint.places[path]++;
    add_links(footprint, place);
    for (const std::string_view spelling : {place_of(path), place_of(place.path)}) {
        footprint.reached[std::string(spelling)]++;
        if (kind == Kind::read_write) {
            footprint.writable[std::string(spelling)]++;
        }
    }
}

void add_linked_roots(Footprint &footprint, const Entries &roots, const Resolutions &resolutions) {
    for (const Entry &root : roots) {
        if (const auto place = resolutions.places.find(root.path);
            place != resolutions.places.end() && !place->second.links.empty()) {
            footprint.linked_roots[root.path]++;
            add_links(footprint, place->second);
        }
    }
}

void add_claim(Footprint &footprint, const std::string &path, const Resolutions &resolutions) {
    footprint.claims[path]++;
    footprint.claims[resolutions.of(path).path]++;
}

void add_project(Footprint &footprint, const Project &project, const Resolutions &resolutions) {
    add_linked_roots(footprint, project.roots, resolutions);
    for (const Entry &entry : project.filesystem.entries) {
        add_place(footprint, entry.path, entry.kind, resolutions);
    }
    for (const Share &share : project.shares) {
        add_place(footprint, share.path, Kind::share, resolutions);
    }
    for (const View &view : project.views) {
        footprint.reached[view.source]++;
    }
    for (const std::string &pattern : project.match.cgroups) {
        footprint.selectors["cgroup " + pattern]++;
    }
    for (const std::string &account : project.match.slurm_accounts) {
        footprint.selectors["account " + account]++;
    }
    for (const std::string &prefix : project.object_prefixes) {
        footprint.prefixes[normal_prefix(prefix).value()]++;
    }
}

} // namespace

Footprint Footprint::of(const Config &config, const Resolutions &resolutions) {
    Footprint footprint;
    for (const auto &[name, project] : config.projects) {
        add_project(footprint, project, resolutions);
    }
    for (const auto &[file, hidden] : config.hidden) {
        add_linked_roots(footprint, hidden.roots, resolutions);
        for (const Entry &root : hidden.roots) {
            add_claim(footprint, root.path, resolutions);
        }
    }
    for (const auto &[link, is_trusted] : config.links) {
        add_claim(footprint, link, resolutions);
        add_links(footprint, resolutions.of(link));
    }
    return footprint;
}

void Footprint::add_common(const Settings &settings, const Resolutions &resolutions) {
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

void Footprint::replace(const Footprint &before, const Footprint &after) {
    for (const auto kind :
         {&Footprint::places, &Footprint::reached, &Footprint::links, &Footprint::writable, &Footprint::linked_roots,
          &Footprint::claims, &Footprint::selectors, &Footprint::prefixes}) {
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

} // namespace bulkhead::policy
