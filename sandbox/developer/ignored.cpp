#include "sandbox/developer/ignored.h"

#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>

namespace bulkhead::sandbox {
namespace {

constexpr size_t files_per_tree = 3;

enum class Runs { by_itself, as_command, if_loaded, never };

bool matches_any(const std::string &name, std::initializer_list<const char *> globs) {
    return std::ranges::any_of(globs, [&](const char *glob) { return fnmatch(glob, name.c_str(), 0) == 0; });
}

Runs how_it_runs(const std::string &path, mode_t mode) {
    const std::string name(name_of(path));
    if (matches_any(name, {"*.pth", "sitecustomize.*", "usercustomize.*", "conftest.py", "activate*", "pyvenv.cfg",
                           ".npmrc", "HEAD", ".git"})) {
        return Runs::by_itself;
    }
    if (S_ISLNK(mode) || (mode & 0111) != 0 || matches_any(name, {"Makefile", "*.ninja", "*.mk", "*.cmake", "*.sh"})) {
        return Runs::as_command;
    }
    return matches_any(name, {"*.py", "*.pyc", "*.js", "*.[cm]js", "*.node", "*.so", "*.so.*", "*.o", "*.a", "*.rlib",
                              "*.jar", "*.class", "*.rb", "*.php", "*.lua", "*.wasm", "package.json"})
               ? Runs::if_loaded
               : Runs::never;
}

class ChangeSearch {
  public:
    ChangeSearch(const std::string &top, timespec since) : top_(top), since_(since) {}

    IgnoredChanges run(const std::string &tree) {
        for (queue_ = {tree}; !queue_.empty();) {
            const std::string path = std::move(queue_.back());
            queue_.pop_back();
            visit(path);
        }
        IgnoredChanges changes{.tree = tree, .count = count_};
        for (const auto &[runs, path] : first_) {
            changes.files.push_back(path);
        }
        return changes;
    }

  private:
    void add(Runs runs, const std::string &path) {
        count_++;
        first_.emplace(runs, path);
        if (first_.size() > files_per_tree) {
            first_.erase(std::prev(first_.end()));
        }
    }

    // By ctime, which a workload cannot set.
    void visit(const std::string &path) {
        const std::string whole = child_of(top_, path);
        struct stat status{};
        if (lstat(whole.c_str(), &status) != 0) {
            if (errno != ENOENT) { // it may hide anything
                add(Runs::by_itself, path);
            }
            return;
        }
        const bool has_changed =
            std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) >= std::pair(since_.tv_sec, since_.tv_nsec);
        if (!S_ISDIR(status.st_mode)) {
            if (const Runs runs = has_changed ? how_it_runs(path, status.st_mode) : Runs::never; runs != Runs::never) {
                add(runs, path);
            }
            return;
        }
        const std::unique_ptr<DIR, int (*)(DIR *)> stream(opendir(whole.c_str()), closedir);
        if (!stream && has_changed) {
            add(Runs::by_itself, path + '/');
        }
        for (const dirent *entry = nullptr; stream && (entry = readdir(stream.get())) != nullptr;) {
            if (const std::string_view name = entry->d_name; name != "." && name != "..") {
                queue_.push_back(child_of(path, name));
            }
        }
    }

    const std::string &top_;
    timespec since_;
    std::vector<std::string> queue_;
    std::set<std::pair<Runs, std::string>> first_;
    size_t count_ = 0;
};

} // namespace

std::vector<IgnoredChanges> ignored_changes(const Checkout &checkout, timespec since) {
    std::vector<std::string> excludes = {checkout.common_dir + "/info/exclude"};
    std::ranges::copy(checkout.global.excludes, std::back_inserter(excludes));
    std::vector<IgnoredChanges> found;
    std::string last; // git lists a directory whose files are all ignored, and then each of them
    for (const std::string &name : ignored_names(checkout.top, checkout.git_dir, excludes)) {
        if (last.ends_with('/') && name.starts_with(last)) {
            continue;
        }
        last = name;
        if (IgnoredChanges changes =
                ChangeSearch(checkout.top, since).run(name.substr(0, name.size() - (name.ends_with('/') ? 1 : 0)));
            changes.count != 0) {
            found.push_back(std::move(changes));
        }
    }
    std::ranges::stable_sort(found, {}, [](const IgnoredChanges &each) { return how_it_runs(each.files.front(), 0); });
    return found;
}

} // namespace bulkhead::sandbox
