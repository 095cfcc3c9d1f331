#include "migrate/hard_links.h"

#include "base/text.h"
#include "migrate/ownership.h"

#include <algorithm>

namespace bulkhead::migrate {
namespace {

using Inode = std::pair<dev_t, ino_t>;

struct Name {
    std::string path;
    std::string session; // empty outside the sessions
    std::string project; // empty if it is hidden from all
};

struct LinkedFile {
    nlink_t links = 0;
    // By directory and name, since a bind mount shows one name at two paths.
    std::set<std::pair<ino_t, std::string>> found;
    std::map<std::string, Name> names; // the first of each project

    [[nodiscard]] bool is_complete() const { return found.size() >= links; }
};

class LinkSearch {
  public:
    LinkSearch(const Plan &plan, const site::Site &site) : plan_(plan), site_(site), mounts_(site.mounts) {
        for (const std::string &point : mounts_.points()) {
            points_.emplace(point, true);
        }
    }

    // Safe from any thread.
    Result<> search_session(const std::string &session, const std::string &project) {
        return walk(
            {AT_FDCWD, child_of(plan_.source(), session)}, 0, 0,
            [](const Entry &, const struct stat &) { return true; },
            [&](const Entry &entry, const struct stat &status, ino_t directory) {
                const std::scoped_lock lock(mutex_);
                LinkedFile &file = files_[{status.st_dev, status.st_ino}];
                file.links = status.st_nlink;
                if (!points_.contains(entry.full_path)) { // a file that is mounted there has its names elsewhere
                    file.found.emplace(directory, entry.name);
                }
                const Name name{entry.full_path, session, project};
                Name &first = file.names.try_emplace(project, name).first->second;
                first = name.path < first.path ? name : first;
            });
    }

    // Returns the errors that may have hidden a name.
    std::vector<std::string> search_roots() {
        for (const auto &[inode, file] : files_) {
            if (!file.is_complete()) {
                incomplete_[inode.first]++;
            }
        }
        PathMap<bool> tops = site_.owners.partitions();
        for (const auto &[path, claim] : site_.owners.roots()) {
            tops.emplace(path, true);
        }
        std::vector<std::string> errors;
        for (const auto &[top, unused] : tops) {
            if (incomplete_.empty() || nearest(tops, parent_of(top)) != nullptr || is_within(top, plan_.source())) {
                continue;
            }
            const auto searched = walk({AT_FDCWD, top}, 0, 0, std::bind_front(&LinkSearch::may_hold_name, this),
                                       std::bind_front(&LinkSearch::add_outside_name, this));
            if (!searched) {
                errors.push_back(searched.error().message);
            }
        }
        return incomplete_.empty() ? std::vector<std::string>() : errors;
    }

    // A package cache can link a million files, so each pair of a session and another owner gets one sentence.
    [[nodiscard]] std::vector<std::string> conflicts() const {
        std::map<std::pair<std::string, std::string>, std::pair<std::string, size_t>> pairs; // an example, and a count
        for (const auto &[inode, file] : files_) {
            const Name &ours =
                std::ranges::find_if(file.names, [](const auto &each) { return !each.second.session.empty(); })->second;
            for (const auto &[project, theirs] : file.names) {
                if (project == ours.project) {
                    continue;
                }
                const std::string sentence = fmt::format(
                    "{}: is a hard link to {} of {}, and the map gives it to {}", quote(ours.path), quote(theirs.path),
                    project.empty() ? "no project" : "project " + project, ours.project);
                auto &[example, count] = pairs[{ours.session, project}];
                example = count++ == 0 ? sentence : std::min(example, sentence);
            }
        }
        std::vector<std::string> sentences;
        for (const auto &[pair, found] : pairs) {
            const auto &[example, count] = found;
            sentences.push_back(example + (count > 1 ? fmt::format(" (one of {} such files)", count) : ""));
        }
        return sentences;
    }

  private:
    using Enter = std::function<bool(const Entry &, const struct stat &)>;
    using Visit = std::function<void(const Entry &, const struct stat &, ino_t directory)>;

    // Visits each file with several names. A root may be in use, so a name that has gone is no error.
    static Result<> walk(const Entry &entry, ino_t directory, int depth, const Enter &enter, const Visit &visit) {
        const auto walked = [&]() -> Result<> {
            const struct stat status = TRY(entry.status());
            if (!S_ISDIR(status.st_mode) && status.st_nlink > 1) {
                visit(entry, status, directory);
            }
            if (!S_ISDIR(status.st_mode) || !enter(entry, status)) {
                return {};
            }
            if (depth > max_depth) {
                return fail("{}... is more than {} directories deep", quote(entry.full_path.substr(0, 200)), max_depth);
            }
            const os::Fd opened = TRY(entry.open(O_DIRECTORY));
            for (const std::string &name : TRY(os::names_in(opened.get()))) {
                TRY(walk(entry.child(opened, name), status.st_ino, depth + 1, enter, visit));
            }
            return {};
        }();
        return !walked && walked.error().code == ENOENT ? Result<>() : walked;
    }

    // A hard link stays on its filesystem.
    [[nodiscard]] bool may_hold_name(const Entry &directory, const struct stat &status) const {
        return !incomplete_.empty() && directory.full_path != plan_.source() &&
               (incomplete_.contains(status.st_dev) || policy::leads_into(points_, directory.full_path + "/"));
    }

    void add_outside_name(const Entry &entry, const struct stat &status, ino_t directory) {
        const auto known = files_.find({status.st_dev, status.st_ino});
        if (known == files_.end() || known->second.is_complete() || points_.contains(entry.full_path)) {
            return;
        }
        LinkedFile &file = known->second;
        if (!file.found.emplace(directory, entry.name).second) {
            return;
        }
        if (const auto owner = owner_of(entry.full_path, mounts_, site_.owners)) {
            file.names.try_emplace(owner->project, Name{entry.full_path, "", owner->project});
        }
        if (file.is_complete() && --incomplete_.at(status.st_dev) == 0) {
            incomplete_.erase(status.st_dev);
        }
    }

    const Plan &plan_;
    const site::Site &site_;
    policy::Mounts mounts_;
    PathMap<bool> points_; // of all mounts
    std::mutex mutex_;
    std::map<Inode, LinkedFile> files_;
    std::map<dev_t, size_t> incomplete_; // how many of each filesystem's files have a name that is not found yet
};

} // namespace

std::vector<std::string> find_foreign_links(const Work &work, const site::Site &site) {
    LinkSearch search(work.plan, site);
    std::vector<std::string> errors = for_each_session(work, std::bind_front(&LinkSearch::search_session, &search));
    std::ranges::move(search.search_roots(), std::back_inserter(errors));
    std::vector<std::string> found = search.conflicts();
    for (const std::string &error : errors) {
        found.push_back(error + ", so a hard link between projects cannot be ruled out");
    }
    return found;
}

} // namespace bulkhead::migrate
