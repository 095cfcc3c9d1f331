#include "sandbox/checkout/checkout.h"

#include "base/fd.h"
#include "base/text.h"
#include "policy/decision/patterns.h"
#include "sandbox/developer/secrets.h"
#include "site/resolve.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

constexpr int max_submodule_depth = 16; // in names beneath .git/modules

bool exists(const std::string &path) {
    return faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

std::string real_path(const std::string &base, std::string_view path) {
    return site::resolve(path.starts_with('/') ? std::string(path) : child_of(base, path)).path;
}

// Resolves the path in a file such as .git, gitdir or commondir. Empty if the file holds none.
std::string target_of(const std::string &file, std::string_view prefix = "") {
    const std::string text = read_file_head(file);
    return text.size() > prefix.size() && text.starts_with(prefix)
               ? real_path(std::string(parent_of(file)), trimmed(std::string_view(text).substr(prefix.size())))
               : "";
}

bool is_writable(const policy::RuleSet &rules, std::string_view path) {
    return (policy::rights_at(rules, path) & BH_WRITE) != 0;
}

class GitFileFinder {
  public:
    GitFileFinder(const Checkout &checkout, const policy::RuleSet &rules) : checkout_(checkout), rules_(rules) {}

    GitFiles run() {
        GitConfig config = checkout_.global;
        std::vector<std::string> tops = {checkout_.top};
        if (!checkout_.top.empty()) {
            config.read(checkout_.common_dir + "/config", checkout_.home);
            for (const std::string &directory : std::set{checkout_.git_dir, checkout_.common_dir}) {
                files_.paths.insert(directory + "/commondir"); // it would lead git to another directory's settings
                config.read(directory + "/config.worktree", checkout_.home);
                add_submodules(directory + "/modules", 0);
            }
            files_.settings.insert(config.files.begin() + std::ssize(checkout_.global.files), config.files.end());
            files_.paths.insert(checkout_.common_dir + "/info/exclude"); // it would hide files from `git status`
            add_hooks(checkout_.common_dir + "/hooks");
            add_worktrees(tops);
        }
        add_named_files(config, tops, "");
        return std::move(files_);
    }

  private:
    std::vector<std::filesystem::directory_entry> entries_in(const std::string &directory) {
        std::error_code error;
        std::vector<std::filesystem::directory_entry> entries{std::filesystem::directory_iterator(directory, error),
                                                              {}};
        if (error == std::errc::permission_denied && is_writable(rules_, directory)) {
            files_.unknown.push_back(fmt::format("cannot list {}: {}", quote(directory), errno_text(EACCES)));
        }
        return entries;
    }

    void add_hooks(const std::string &directory) {
        files_.paths.insert(directory);
        add_linked_hooks(directory);
    }

    // A hook is often a symlink to a script of the checkout.
    void add_linked_hooks(const std::string &directory) {
        for (const std::filesystem::directory_entry &hook : entries_in(directory)) {
            if (std::error_code gone; hook.is_symlink(gone)) {
                files_.paths.insert(hook.path());
            }
        }
    }

    void add_named_files(const GitConfig &config, const std::vector<std::string> &tops, const std::string &skipped) {
        std::ranges::copy(config.unknown, std::back_inserter(files_.unknown));
        for (const std::string &file : config.files) {
            if (file != skipped) {
                files_.paths.insert(std::filesystem::path(file).lexically_normal());
            }
        }
        for (const std::string &hooks : config.hooks) {
            const auto joined_to = [&](const std::string &top) {
                return normal_path((top / std::filesystem::path(hooks)).lexically_normal().native()).value_or("/");
            };
            if (!hooks.starts_with('/') && !hooks.starts_with("..") && joined_to("/") != "/") {
                files_.relative_hooks.insert(joined_to("/"));
            }
            for (const std::string &top : tops) {
                if (const std::string path = joined_to(top); path != "/" && !is_within(top, path)) {
                    add_hooks(name_of(path) == "_" ? std::string(parent_of(path)) : path); // husky's _/ runs ../
                }
            }
        }
    }

    // Protects the git directories of the other worktrees, except of those that the workload may write.
    void add_worktrees(std::vector<std::string> &tops) {
        for (const std::filesystem::directory_entry &worktree : entries_in(checkout_.common_dir + "/worktrees")) {
            const std::string link = target_of(worktree.path() / "gitdir");
            if (worktree.path() == checkout_.git_dir) {
                files_.paths.insert(checkout_.git_dir + "/gitdir");
            } else if (!is_writable(rules_, link)) {
                if (exists(link)) { // or else it was in an earlier run's /tmp, and can be pruned
                    files_.paths.insert(worktree.path());
                }
            } else if (exists(link)) {
                tops.emplace_back(parent_of(link));
            }
        }
    }

    // A submodule's own config and hooks are protected by the GitGuard, or by a read-only .git/modules.
    void add_submodules(const std::string &directory, int depth) {
        for (const std::filesystem::directory_entry &entry : entries_in(directory)) {
            const std::string path = entry.path();
            if (std::error_code gone;
                depth == max_submodule_depth || entry.is_symlink(gone) || !entry.is_directory(gone)) {
                continue;
            }
            if (!exists(path + "/HEAD")) {
                add_submodules(path, depth + 1);
                continue;
            }
            add_linked_hooks(path + "/hooks");
            files_.settings.insert(path + "/config");
            if (const std::string text = read_file_head(path + "/config"); // each has a core.worktree
                strcasestr(text.c_str(), "hookspath") != nullptr || strcasestr(text.c_str(), "include") != nullptr) {
                GitConfig config;
                config.read(path + "/config", checkout_.home);
                add_named_files(config, {real_path(path, config.worktree)}, path + "/config");
            }
            add_submodules(path + "/modules", depth + 1);
        }
    }

    const Checkout &checkout_;
    const policy::RuleSet &rules_;
    GitFiles files_;
};

// A workload can forge the .git file. It is trusted only if the repository that it names points back here.
bool points_back(const Checkout &checkout, const policy::RuleSet &rules) {
    if (!is_writable(rules, checkout.top) || nearest(rules, checkout.git_dir) != nullptr ||
        !exists(checkout.common_dir + "/objects")) {
        return false;
    }
    if (checkout.git_dir != checkout.common_dir) { // a linked worktree
        return target_of(checkout.git_dir + "/gitdir") == child_of(checkout.top, ".git") &&
               target_of(checkout.git_dir + "/commondir") == checkout.common_dir;
    }
    GitConfig config; // a submodule
    config.read(checkout.git_dir + "/config", checkout.home);
    return !config.worktree.empty() && real_path(checkout.git_dir, config.worktree) == checkout.top;
}

void add_history(const Checkout &checkout, GitRules &git) {
    if (!is_within(checkout.git_dir, checkout.top) && points_back(checkout, git.listed)) {
        git.entries.push_back({Kind::read_write, checkout.common_dir, developer_origin, true});
        git.listed[checkout.common_dir] = {policy::read_write_rights, developer_origin};
    } else if ((policy::rights_at(git.listed, checkout.top) & BH_READ) == 0) {
        git.notes.push_back(fmt::format("git needs the whole checkout; start in {}, or write ${{CHECKOUT}} in place of "
                                        "${{WORKDIR}} in the policy",
                                        quote(checkout.top)));
    } else if ((policy::rights_at(git.listed, checkout.common_dir) & BH_READ) == 0 &&
               exists(checkout.common_dir + "/objects") && exists(checkout.common_dir + "/HEAD")) {
        git.notes.push_back(fmt::format("the checkout's .git leads to {0}; if that is its repository, add --rw {0}",
                                        quote(checkout.common_dir)));
    }
}

// Path rules cannot tell one setting from another, nor recognise a repository by its contents. So without the
// supervisor, every .git but the checkout's own is read-only.
void add_unsupervised(const std::string &tree, GitRules &git) {
    const Checkout &checkout = git.checkout;
    const auto keep = [&](const std::string &path) {
        if (!git.exempt.contains(path)) {
            git.unsupervised.push_back({Kind::no_write, path, developer_origin, true});
        }
    };
    if (is_writable(git.listed, tree)) {
        git.unsupervised.push_back({Kind::read_only, policy::Pattern{tree, "", ".git"}.path(), developer_origin, true});
        // Git takes a directory of any name for a repository, if it has a HEAD. That includes the checkout itself.
        git.unsupervised.push_back({Kind::no_write, policy::Pattern{tree, "", "HEAD"}.path(), developer_origin, true});
        if (!checkout.top.empty() && is_within(checkout.common_dir, tree)) {
            git.unsupervised.push_back(
                {Kind::except, policy::Pattern{checkout.common_dir, "", "HEAD"}.path(), developer_origin, true});
        }
    }
    if (checkout.top.empty()) {
        return;
    }
    for (const auto &[file, unused] : git.censored) { // a copy is mounted on it, which a save from outside detaches
        git.unsupervised.push_back({Kind::deny, file, "preset developer, since it holds a token"});
    }
    if (checkout.git_dir == child_of(tree, ".git") && is_writable(git.listed, checkout.git_dir)) {
        git.unsupervised.push_back({Kind::read_write, checkout.git_dir, developer_origin});
    }
    // If .git/HEAD is corrupted, git takes the checkout itself for a bare repository, and obeys its `config`.
    if (!exists(child_of(checkout.top, "HEAD"))) {
        keep(child_of(checkout.top, "HEAD"));
    }
    keep(checkout.git_dir + "/modules");
    keep(checkout.common_dir + "/modules");
    std::error_code missing;
    for (const auto &worktree : std::filesystem::directory_iterator(checkout.common_dir + "/worktrees", missing)) {
        if (worktree.path() != checkout.git_dir) {
            keep(worktree.path());
        }
    }
}

} // namespace

std::string top_of_checkout(const std::string &directory, const std::string &home, uid_t user) {
    const std::string real_home = home.empty() ? "/" : site::resolve(home).path;
    for (std::string_view top = directory; !top.empty(); top = parent_of(top)) {
        const bool is_above = top != directory;
        if (is_above && is_within(real_home, top)) {
            break;
        }
        if (struct stat status{}; lstat(child_of(top, ".git").c_str(), &status) == 0) {
            return is_above && status.st_uid != user ? "" : std::string(top);
        }
    }
    return "";
}

GitFiles git_files_of(const Checkout &checkout, const policy::RuleSet &rules) {
    return GitFileFinder(checkout, rules).run();
}

GitRules git_rules_for(const std::string &directory, Checkout checkout, const policy::Entries &listed) {
    GitRules git{.listed = policy::compile_rules(listed)};
    for (const policy::Entry &entry : listed) {
        if (entry.kind == Kind::read_write) {
            git.exempt.insert(entry.path);
        }
    }
    if (!checkout.top.empty()) {
        const std::string link = child_of(checkout.top, ".git");
        const std::string named = target_of(link, "gitdir: ");
        checkout.git_dir = named.empty() ? site::resolve(link).path : named;
        checkout.common_dir =
            name_of(parent_of(checkout.git_dir)) == "worktrees" && exists(checkout.git_dir + "/commondir")
                ? parent_of(parent_of(checkout.git_dir))
                : checkout.git_dir;
        if (checkout.git_dir != link) {
            // A rule on a symlink applies to its target. A rule beneath it only keeps the link from being replaced.
            git.entries.push_back({Kind::no_write, named.empty() ? link + "/commondir" : link, developer_origin, true});
        }
        add_history(checkout, git);
    }
    git.checkout = std::move(checkout);
    git.files = git_files_of(git.checkout, git.listed);
    for (const std::string &path : git.files.paths) {
        if (!git.exempt.contains(path)) {
            git.entries.push_back({Kind::no_write, path, developer_origin, true});
        }
    }
    for (const std::string &file : git.files.settings) {
        const std::string text = read_file_head(file);
        if (std::string harmless = without_secrets(text);
            harmless != text && !git.exempt.contains(file) && (policy::rights_at(git.listed, file) & BH_READ) != 0) {
            git.entries.push_back({Kind::no_write, file, developer_origin, true}); // so that it keeps its path
            git.censored[site::resolve(file).path] = std::move(harmless);
        }
    }
    if (!directory.empty()) {
        const std::string &tree = is_writable(git.listed, git.checkout.top) ? git.checkout.top : directory;
        git.tree = is_writable(git.listed, tree) ? tree : "";
        add_unsupervised(tree, git);
    }
    return git;
}

void remove_old_placeholder(const Checkout &checkout) {
    if (const std::string file = checkout.common_dir + "/commondir";
        !checkout.top.empty() && read_file_head(file) == ".\n") {
        unlink(file.c_str());
    }
}

} // namespace bulkhead::sandbox
