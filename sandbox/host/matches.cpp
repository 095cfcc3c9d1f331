#include "sandbox/host/matches.h"

#include "base/fd.h"
#include "policy/decision/patterns.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <deque>

namespace bulkhead::sandbox {
namespace {

// Calls visit(name, d_type) for each entry. Returns 0 or an errno.
template <typename Visit> int list(const std::string &directory, const Visit &visit) {
    const std::unique_ptr<DIR, int (*)(DIR *)> stream(
        fdopendir(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)), closedir);
    if (!stream) {
        return access((directory + "/.").c_str(), F_OK) != 0 ? errno : EACCES;
    }
    for (const dirent *entry = nullptr; (errno = 0, entry = readdir(stream.get())) != nullptr;) {
        if (const std::string_view name = entry->d_name; name != "." && name != "..") {
            visit(name, entry->d_type);
        }
    }
    return errno;
}

// Does not contact the mount's server, which may hang.
bool is_mount_point(const std::string &path) {
    struct statx status{};
    return statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT | AT_SYMLINK_NOFOLLOW, 0, &status) != 0 ||
           (status.stx_attributes & (STATX_ATTR_MOUNT_ROOT | STATX_ATTR_AUTOMOUNT)) != 0;
}

bool is_restricting_pattern(const Entry &entry) {
    return policy::is_pattern(entry.path) && (entry.kind == Kind::deny || entry.kind == Kind::read_only ||
                                              entry.kind == Kind::no_execute || entry.kind == Kind::no_write);
}

// The first pattern of that kind that matches the path or a directory above it, for the rule's origin.
const Entry *pattern_for(const Entries &entries, Kind kind, const std::string &path) {
    const auto found = std::ranges::find_if(entries, [&](const Entry &entry) {
        return entry.kind == kind && policy::is_pattern(entry.path) && is_within(path, policy::place_of(entry.path)) &&
               policy::Pattern::of(entry.path).holds_for(path, SIZE_MAX);
    });
    return found != entries.end() ? &*found : nullptr;
}

class MatchSearch {
  public:
    MatchSearch(const Entries &entries, const policy::Owners &owners, std::string_view project,
                const site::OnDisk &on_disk)
        : entries_(entries), owners_(owners), project_(project), on_disk_(on_disk),
          rules_(policy::compile_rules(entries)) {
        for (const Entry &entry : entries) {
            if (is_restricting_pattern(entry)) {
                directories_.emplace(policy::place_of(entry.path), entry.origin);
            }
        }
    }

    Entries run() {
        for (const auto &[directory, unused] : directories_) {
            if (nearest(directories_, parent_of(directory)) == nullptr) {
                queue_.push_back(directory);
            }
        }
        for (const auto &[path, rule] : rules_) { // the search skips a share's ancestors
            if (is_shared(path) && !is_shared(parent_of(path)) && nearest(directories_, parent_of(path)) != nullptr) {
                queue_.push_back(path);
            }
        }
        while (!queue_.empty()) {
            const std::string directory = std::move(queue_.back());
            queue_.pop_back();
            if (is_worth_searching(directory)) {
                search(directory);
            }
        }
        return std::move(found_);
    }

  private:
    [[nodiscard]] bool is_shared(std::string_view path) const {
        return (policy::rights_at(rules_, path) & (BH_SHARED | BH_READ)) == (BH_SHARED | BH_READ);
    }

    [[nodiscard]] bool is_worth_searching(const std::string &directory) const {
        const auto root = owners_.root_of(on_disk_(directory));
        if (directory == "/proc" || directory == "/sys" ||
            (root && root->is_foreign_to(project_) && !is_shared(directory))) {
            return false;
        }
        return rights_with_patterns(rules_, directory) != 0 || leads_into(rules_, child_of(directory, ""));
    }

    void search(const std::string &directory) {
        const unsigned around = rights_with_patterns(rules_, directory);
        const int error = list(on_disk_(directory), [&](std::string_view name, unsigned char type) {
            const std::string path = child_of(directory, name);
            if (!rules_.contains(path)) {
                add_match(path, around & ~rights_with_patterns(rules_, path));
            }
            if (type == DT_DIR || type == DT_UNKNOWN) { // opening it tells the type
                queue_.push_back(path);
            }
        });
        // An unreadable directory may hold a match, and the workload may be able to chmod it.
        if (const bool is_closed = error == 0 && access((on_disk_(directory) + "/.").c_str(), F_OK) != 0;
            around != 0 && (is_closed || (error != 0 && error != ENOENT && error != ENOTDIR))) {
            found_.push_back({Kind::deny, directory, nearest(directories_, directory)->second});
        }
    }

    void add_match(const std::string &path, unsigned lost) {
        const auto add = [&](Kind of_pattern, Kind kind) {
            const Entry *pattern = pattern_for(entries_, of_pattern, path);
            found_.push_back({kind, path, pattern != nullptr ? pattern->origin : nearest(directories_, path)->second});
        };
        if ((lost & BH_READ) != 0) {
            add(Kind::deny, Kind::deny);
            return;
        }
        if ((lost & BH_WRITE) != 0) {
            add(Kind::read_only, Kind::no_write);
        }
        if ((lost & BH_EXECUTE) != 0) {
            add(Kind::no_execute, Kind::no_execute);
        }
    }

    const Entries &entries_;
    const policy::Owners &owners_;
    std::string_view project_;
    const site::OnDisk &on_disk_;
    policy::RuleSet rules_;
    PathMap<policy::Origin> directories_;
    std::vector<std::string> queue_;
    Entries found_;
};

} // namespace

Entries with_matches(Entries entries, const policy::Owners &owners, std::string_view project,
                     const site::OnDisk &on_disk) {
    Entries found = MatchSearch(entries, owners, project, on_disk).run();
    std::erase_if(entries, [](const Entry &entry) { return policy::is_pattern(entry.path); });
    std::ranges::move(found, std::back_inserter(entries));
    return entries;
}

Entries targets_of_matching_links(const Entries &entries, const std::string &directory, const site::OnDisk &on_disk) {
    std::set<std::string> queued;
    for (const Entry &entry : entries) {
        if ((entry.kind == Kind::deny || entry.kind == Kind::no_write) && policy::is_pattern(entry.path)) {
            const std::string_view top = policy::place_of(entry.path);
            queued.emplace(top);
            for (std::string_view ancestor = directory; !ancestor.empty() && is_within(ancestor, top);
                 ancestor = parent_of(ancestor)) {
                queued.emplace(ancestor);
            }
        }
    }
    const policy::RuleSet rules = queued.empty() ? policy::RuleSet() : policy::compile_rules(entries);
    const auto is_granted = [&](const std::string &path) {
        return policy::rights_at(rules, path) != 0 || leads_into(rules, child_of(path, ""));
    };
    std::deque<std::string> queue(queued.begin(), queued.end());
    Entries found;
    for (size_t certain = queue.size(), names = 0; !queue.empty() && (certain > 0 || names < names_searched_for_links);
         queue.pop_front(), certain -= certain > 0 ? 1 : 0) {
        const std::string &here = queue.front();
        if (certain == 0 && is_mount_point(on_disk(here))) {
            continue;
        }
        struct stat own{};
        list(on_disk(here) + "/.", [&](std::string_view name, unsigned char type) {
            const std::string path = child_of(here, name);
            if (names++ < names_searched_for_links && type == DT_DIR && is_granted(path) && name != ".git" &&
                name != "node_modules" && queued.insert(path).second) {
                queue.push_back(path);
            }
            if ((type != DT_LNK && type != DT_UNKNOWN) || lstat(on_disk(path).c_str(), &own) != 0 ||
                !S_ISLNK(own.st_mode)) {
                return;
            }
            const unsigned rights = rights_with_patterns(rules, path);
            if (const Entry *denying = pattern_for(entries, Kind::deny, path);
                denying != nullptr && rights == 0 && (stat(on_disk(path).c_str(), &own) != 0 || S_ISREG(own.st_mode))) {
                found.push_back({Kind::deny, path, denying->origin});
            } else if (const Entry *keeping = pattern_for(entries, Kind::no_write, path);
                       keeping != nullptr && (rights & BH_WRITE) == 0) {
                found.push_back({Kind::no_write, path, keeping->origin, true});
            }
        });
    }
    return found;
}

} // namespace bulkhead::sandbox
