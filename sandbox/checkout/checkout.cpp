#include "sandbox/checkout/checkout.h"

#include "base/fd.h"
#include "base/text.h"
#include "policy/decision/patterns.h"
#include "site/resolve.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

using policy::Kind;

constexpr int max_submodule_depth = 16; // in names beneath .git/modules

bool exists(const std::string &path) {
    return faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

std::string real_path(const std::string &base, std::string_view path) {
    return site::resolve(path.starts_with('/') ? std::string(path) : child_of(base, path)).path;
}

// Where a file of git's that holds one path leads. Empty if it is no such file.
std::string target_of(const std::string &file, std::string_view prefix = "") {
    const std::string text = start_of_file(file);
    return text.size() > prefix.size() && text.starts_with(prefix)
               ? real_path(std::string(parent_of(file)), trimmed(std::string_view(text).substr(prefix.size())))
               : "";
}

bool is_writable(const policy::RuleSet &rules, std::string_view path) {
    return (policy::rights_at(rules, path) & BH_WRITE) != 0;
}

class Finder {
  public:
    Finder(const Checkout &checkout, const policy::RuleSet &rules) : checkout_(checkout), rules_(rules) {}

    GitFiles run() {
        GitConfig config = checkout_.global;
        std::vector<std::string> tops = {checkout_.top};
        if (!checkout_.top.empty()) {
            config.read(checkout_.common + "/config", checkout_.home);
            for (const std::string &directory : std::set{checkout_.own, checkout_.common}) {
                files_.paths.insert(directory + "/commondir"); // it would lead git to another directory's settings
                config.read(directory + "/config.worktree", checkout_.home);
                add_submodules(directory + "/modules", 0);
            }
            add_hooks(checkout_.common + "/hooks");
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
                    add_hooks(name_of(path) == "_" ? std::string(parent_of(path)) : path); // husky's call those above
                }
            }
        }
    }

    // Those that the workload may write are its to use.
    void add_worktrees(std::vector<std::string> &tops) {
        for (const std::filesystem::directory_entry &worktree : entries_in(checkout_.common + "/worktrees")) {
            const std::string link = target_of(worktree.path() / "gitdir");
            if (worktree.path() == checkout_.own) {
                files_.paths.insert(checkout_.own + "/gitdir");
            } else if (!is_writable(rules_, link)) {
                if (exists(link)) { // or else it was in an earlier run's /tmp, and can be pruned
                    files_.paths.insert(worktree.path());
                }
            } else if (exists(link)) {
                tops.emplace_back(parent_of(link));
            }
        }
    }

    // Their own settings and hooks are the GitGuard's to keep, or lie in the read-only .git/modules.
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
            if (const std::string text = start_of_file(path + "/config"); // each has a core.worktree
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
    if (!is_writable(rules, checkout.top) || nearest(rules, checkout.own) != nullptr ||
        !exists(checkout.common + "/objects")) {
        return false;
    }
    if (checkout.own != checkout.common) { // a linked worktree
        return target_of(checkout.own + "/gitdir") == child_of(checkout.top, ".git") &&
               target_of(checkout.own + "/commondir") == checkout.common;
    }
    GitConfig config; // a submodule
    config.read(checkout.own + "/config", checkout.home);
    return !config.worktree.empty() && real_path(checkout.own, config.worktree) == checkout.top;
}

void add_history(const Checkout &checkout, GitRules &git) {
    if (!is_within(checkout.own, checkout.top) && points_back(checkout, git.listed)) {
        git.entries.push_back({Kind::read_write, checkout.common, developer_origin, true});
        git.listed[checkout.common] = {policy::read_write_rights, developer_origin};
    } else if ((policy::rights_at(git.listed, checkout.top) & BH_READ) == 0) {
        git.notes.push_back(fmt::format("git needs the whole checkout; start in {}, or write ${{CHECKOUT}} in place of "
                                        "${{WORKDIR}} in the policy",
                                        quote(checkout.top)));
    } else if ((policy::rights_at(git.listed, checkout.common) & BH_READ) == 0 &&
               exists(checkout.common + "/objects") && exists(checkout.common + "/HEAD")) {
        git.notes.push_back(fmt::format("the checkout's .git leads to {0}; if that is its repository, add --rw {0}",
                                        quote(checkout.common)));
    }
}

// Rules cannot tell one setting from another, nor a repository by its contents. So they keep all but the checkout's
// own.
void add_unsupervised(const std::string &tree, GitRules &git) {
    const Checkout &checkout = git.checkout;
    const auto keep = [&](const std::string &path) {
        if (!git.exempt.contains(path)) {
            git.unsupervised.push_back({Kind::no_write, path, developer_origin, true});
        }
    };
    if (is_writable(git.listed, tree)) {
        git.unsupervised.push_back({Kind::read_only, policy::Pattern{tree, "", ".git"}.path(), developer_origin, true});
    }
    if (checkout.top.empty()) {
        return;
    }
    if (checkout.own == child_of(tree, ".git") && is_writable(git.listed, checkout.own)) {
        git.unsupervised.push_back({Kind::read_write, checkout.own, developer_origin});
    }
    // Git would take the checkout itself for a bare repository, with its `config`, once .git/HEAD is spoilt.
    if (!exists(child_of(checkout.top, "HEAD"))) {
        keep(child_of(checkout.top, "HEAD"));
    }
    keep(checkout.own + "/modules");
    keep(checkout.common + "/modules");
    std::error_code missing;
    for (const auto &worktree : std::filesystem::directory_iterator(checkout.common + "/worktrees", missing)) {
        if (worktree.path() != checkout.own) {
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
    return Finder(checkout, rules).run();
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
        checkout.own = named.empty() ? site::resolve(link).path : named;
        checkout.common = name_of(parent_of(checkout.own)) == "worktrees" && exists(checkout.own + "/commondir")
                              ? parent_of(parent_of(checkout.own))
                              : checkout.own;
        if (checkout.own != link) {
            // A rule on a symlink holds for its target, and a rule beneath it keeps just its name.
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
    if (!directory.empty()) {
        add_unsupervised(is_writable(git.listed, git.checkout.top) ? git.checkout.top : directory, git);
    }
    return git;
}

void remove_old_placeholder(const Checkout &checkout) {
    if (const std::string file = checkout.common + "/commondir";
        !checkout.top.empty() && start_of_file(file) == ".\n") {
        unlink(file.c_str());
    }
}

} // namespace bulkhead::sandbox
