#include "migrate/survey.h"

#include "base/mounts.h"
#include "base/text.h"
#include "migrate/entry.h"

namespace bulkhead::migrate {
namespace {

struct SiteSearch {
    const policy::Owners &owners;
    std::vector<std::string> findings;
    std::map<std::pair<dev_t, ino_t>, std::pair<std::string, std::string>> linked; // its first project and path

    void record_error(const Result<> &searched) {
        if (!searched && searched.error().code != ENOENT) {
            findings.push_back(searched.error().message);
        }
    }

    Result<> find_links(const Entry &entry, const std::string &project, int depth) {
        const struct stat status = TRY(entry.status());
        if (!S_ISDIR(status.st_mode) && status.st_nlink > 1) {
            const auto &[owner, path] =
                linked.try_emplace({status.st_dev, status.st_ino}, project, entry.full_path).first->second;
            if (owner != project) {
                findings.push_back(fmt::format("{} of {}: is a hard link to {} of {}", quote(entry.full_path), project,
                                               quote(path), owner));
            }
        } else if (S_ISDIR(status.st_mode)) {
            if (depth > max_depth) {
                return fail("{}...: is too deep to search", quote(entry.full_path.substr(0, 200)));
            }
            const os::Fd opened = TRY(entry.open(O_DIRECTORY));
            for (const std::string &name : TRY(os::names_in(opened.get()))) {
                record_error(find_links(entry.child(opened, name), project, depth + 1));
            }
        }
        return {};
    }

    Result<> find_unowned(const std::string &directory) {
        for (const std::string &name : TRY(Entry{AT_FDCWD, directory}.names())) {
            if (const std::string path = child_of(directory, name); !owners.is_protected(path)) {
                // `add-root` leaves such a symlink for a new session of a migrated project.
                if (nearest(owners.roots(),
                            normal_path(Entry{AT_FDCWD, path}.link_target().value_or("")).value_or("/")) == nullptr) {
                    findings.push_back(quote(path) + ": no project owns it");
                }
            } else if (!owners.roots().contains(path)) {
                record_error(find_unowned(path));
            }
        }
        return {};
    }

    // The client cannot know that two exports of a server hold the same files.
    Result<> find_sub_exports() {
        std::vector<os::Mount> mounts = TRY(os::read_mounts());
        std::erase_if(mounts, [](const os::Mount &mount) { return mount.type != "nfs" && mount.type != "nfs4"; });
        for (const os::Mount &whole : mounts) {
            const std::string top = whole.source.substr(0, whole.source.find_last_not_of('/') + 1);
            for (const os::Mount &part : mounts) {
                const std::string path =
                    part.source.starts_with(top + "/") ? whole.point + part.source.substr(top.size()) : "";
                if (!path.empty() && part.source != whole.source && path != part.point &&
                    (owners.root_of(path) || owners.is_protected(path))) {
                    findings.push_back(fmt::format("{}: is a separate mount of {}", quote(part.point), quote(path)));
                }
            }
        }
        return {};
    }
};

} // namespace

std::vector<std::string> survey_site(const site::Site &site) {
    os::allow_many_descriptors();
    SiteSearch search{site.owners};
    PathMap<bool> parents = site.owners.partitions();
    for (const auto &[path, root] : site.owners.roots()) {
        search.record_error(
            search.find_links({AT_FDCWD, path}, root.project().empty() ? "a hidden root" : root.project(), 0));
        if (const auto parent = parent_of(path); parent.ends_with("/sessions")) {
            parents.emplace(parent, true);
        }
    }
    for (const auto &[directory, unused] : parents) {
        if (nearest(parents, parent_of(directory)) == nullptr && nearest(site.owners.roots(), directory) == nullptr) {
            search.record_error(search.find_unowned(directory));
        }
    }
    search.record_error(search.find_sub_exports());
    return search.findings;
}

} // namespace bulkhead::migrate
