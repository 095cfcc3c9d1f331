#include "policy/folder/revision.h"

#include "policy/folder/independence.h"
#include "policy/folder/second_mounts.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

std::vector<std::string> roots_only_of(const Owners &one, const Owners &other) {
    std::vector<std::string> paths;
    for (const auto &[path, claim] : one.roots()) {
        if (const auto same = other.roots().find(path);
            same == other.roots().end() || same->second.project() != claim.project()) {
            paths.push_back(path);
        }
    }
    return paths;
}

// Gives the part what projects outside it share with its own.
void borrow_shares(const Shares &whole, const Config &before, Part &part) {
    std::vector<std::string> givers = whole.givers_to(every_project);
    for (const auto &[name, project] : part.config.projects) {
        std::ranges::move(whole.givers_to(name), std::back_inserter(givers));
    }
    for (const std::string &giver : std::set(givers.begin(), givers.end())) {
        if (!before.projects.contains(giver)) {
            part.site.shares.set(giver, whole.given_by(giver));
        }
    }
}

Result<> copy_place(const Site &whole, const std::string &path, Site &site) {
    if (const auto place = whole.resolutions.places.find(path); place != whole.resolutions.places.end()) {
        site.resolutions.places.insert(*place);
    }
    return whole.in_doubt.contains(path) ? bears_on_more("a path that could not be followed") : Result<>();
}

Result<> copy_project(const Site &whole, const Project &project, Site &site) {
    for (const Entries &entries : {project.roots, project.filesystem.with_presets()}) {
        for (const Entry &entry : entries) {
            TRY(copy_place(whole, entry.path, site));
        }
    }
    for (const Share &share : project.shares) {
        TRY(copy_place(whole, share.path, site));
    }
    for (const Entry &root : resolve_for_project(project.roots, whole.resolutions).entries) {
        TRY(site.owners.add_root(project.name, root));
    }
    site.shares.set(project.name, whole.shares.given_by(project.name));
    const bool has_flaws = !project.contested_prefixes.empty() || !project.filesystem.flaws.empty() ||
                           !resolve_for_project(project.filesystem.entries, whole.resolutions).flaws.empty();
    return has_flaws ? bears_on_more("a flaw") : Result<>();
}

Result<> copy_hidden_roots(const Site &whole, const Entries &roots, Site &site) {
    for (const Entry &root : roots) {
        TRY(copy_place(whole, root.path, site));
    }
    for (const Entry &root : resolve_for_project(roots, whole.resolutions).entries) {
        if (whole.owners.hidden_parents().contains(root.path)) {
            return bears_on_more("a hidden root that holds another");
        }
        TRY(copy_place(whole, root.path, site));
        if (const auto claim = whole.owners.roots().find(root.path);
            claim != whole.owners.roots().end() && claim->second.project().empty()) {
            site.owners.hide(root.path, claim->second.origin());
        }
    }
    return {};
}

// As these projects are in force. It touches no filesystem.
Result<Part> part_in_force(const Site &whole, const Config &config) {
    Part part{config, {.mounts = whole.mounts}, Footprint::of(config, whole.resolutions)};
    for (const auto &[name, project] : config.projects) {
        TRY(copy_project(whole, project, part.site));
    }
    for (const auto &[file, hidden] : config.hidden) {
        TRY(copy_hidden_roots(whole, hidden.roots, part.site));
    }
    join_second_mounts(whole.mounts, part.site.owners);
    for (const auto &[path, claim] : part.site.owners.roots()) {
        TRY(copy_place(whole, path, part.site));
    }
    borrow_shares(whole.shares, config, part);
    return part;
}

Result<Part> part_as_changed(const Part &whole, const Change &change) {
    Part part{change.after};
    TRY(check_projects(part.config, whole.config));
    part.site = TRY(resolve_site(part.config));
    part.footprint = Footprint::of(part.config, part.site.resolutions);
    borrow_shares(whole.site.shares, change.before, part);
    return part;
}

// The projects that read a share which the revision gives, changes or ends.
std::set<std::string> readers_of_changes(const Revision &revision) {
    std::set<std::string> readers;
    for (const auto &[one, other] :
         {std::pair(&revision.before, &revision.after), std::pair(&revision.after, &revision.before)}) {
        for (const auto &[name, project] : one->config.projects) {
            for (const Shares::Given &given : one->site.shares.given_by(name)) {
                if (std::ranges::count(other->site.shares.given_by(name), given) == 0) {
                    readers.insert(given.readers.begin(), given.readers.end());
                }
            }
        }
    }
    return readers;
}

Result<Revision> revise_with_readers(const Part &whole, Change change) {
    while (true) {
        Revision revision{TRY(part_in_force(whole.site, change.before))};
        revision.after = TRY(part_as_changed(whole, change)); // a return from between the braces would leak
        bool has_grown = false;
        for (const std::string &reader : readers_of_changes(revision)) {
            if (reader == every_project) {
                return bears_on_more("a share with every project");
            }
            has_grown |= change.take_in(whole.config, reader);
        }
        if (!has_grown) {
            TRY(check_independence(whole, revision));
            return revision;
        }
    }
}

} // namespace

std::vector<std::string> Revision::removed_roots() const {
    return roots_only_of(before.site.owners, after.site.owners);
}

std::vector<std::string> Revision::added_roots() const {
    return roots_only_of(after.site.owners, before.site.owners);
}

void Revision::merge_into(Part &whole) const {
    Site &site = whole.site;
    for (const auto &[name, project] : before.config.projects) {
        whole.config.remove(name);
        site.notes.erase(name);
        site.shares.set(name, {});
    }
    for (const auto &[file, hidden] : before.config.hidden) {
        whole.config.hidden.erase(file);
    }
    whole.config.hidden.insert(after.config.hidden.begin(), after.config.hidden.end());
    for (const auto &[path, claim] : before.site.owners.roots()) {
        site.owners.remove_root(path);
    }
    whole.footprint.replace(before.footprint, after.footprint);
    for (const auto &[path, place] : before.site.resolutions.places) {
        if (!whole.footprint.places.contains(path)) {
            site.resolutions.places.erase(path);
        }
    }
    for (const auto &[path, place] : after.site.resolutions.places) {
        site.resolutions.places[path] = place;
    }
    // Neither can fail, since the revision is independent.
    for (const auto &[name, project] : after.config.projects) {
        static_cast<void>(whole.config.add(project));
        site.shares.set(name, after.site.shares.given_by(name));
    }
    for (const auto &[path, claim] : after.site.owners.roots()) {
        static_cast<void>(site.owners.add_root(claim.project(), {Kind::read_write, path, claim.origin()}));
    }
    for (const auto &[directory, instances] : after.config.discovered) {
        whole.config.discovered[directory] = instances;
    }
    site.notes.insert(after.site.notes.begin(), after.site.notes.end());
    site.mounts = after.site.mounts;
    whole.footprint.add_common(whole.config.settings, site.resolutions); // a preset may be in use for the first time
}

Result<Revision> revise(const Part &whole, Change change) {
    auto revision = revise_with_readers(whole, std::move(change));
    return revision ? std::move(revision) : fail_as(needs_whole_folder, "{}", revision.error().message);
}

} // namespace bulkhead::policy
