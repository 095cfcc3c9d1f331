// The part of `developer` that concerns git: a workload may commit, but leaves nothing that git outside would run.
#pragma once

#include "policy/decision/decide.h"
#include "sandbox/checkout/git.h"

#include <sys/types.h>

#include <set>

namespace bulkhead::sandbox {

using policy::Action, policy::Entries, policy::Entry, policy::Kind;

inline constexpr const char *developer_origin = "preset developer";

// The nearest directory that has a .git, or nothing. Above `directory` it takes neither the home, where a repository
// would open all of it, nor a .git that another user has made, as anyone can in /tmp.
std::string top_of_checkout(const std::string &directory, const std::string &home, uid_t user);

struct Checkout {
    std::string top; // empty if there is none
    std::string home;
    GitConfig global;
    std::string git_dir, common_dir; // GIT_DIR, and GIT_COMMON_DIR, which all its worktrees share
};

// What git outside would run or obey in a checkout as it is now.
struct GitFiles {
    std::set<std::string> paths;
    std::set<std::string> relative_hooks; // values of core.hooksPath, which hold for each worktree
    std::set<std::string> settings;       // the repository's and its submodules', which may hold tokens
    std::vector<std::string> unknown;     // why `paths` may be incomplete
};

// `rules` tell the worktrees that the workload may write from the others.
GitFiles git_files_of(const Checkout &checkout, const policy::RuleSet &rules);

struct GitRules {
    Checkout checkout;
    std::string tree; // its top, or else the working directory. Empty if the workload may write neither
    GitFiles files;
    PathMap<std::string> censored; // the settings files that hold secrets, each with its text without them
    policy::RuleSet listed;        // the sandbox's rules without those below
    std::set<std::string> exempt;  // what read_write names by itself stays writable
    policy::Entries entries;
    policy::Entries unsupervised; // added where no supervisor runs the GitGuard
    std::vector<std::string> notes;
};

GitRules git_rules_for(const std::string &directory, Checkout checkout, const policy::Entries &listed);

// An earlier release left a .git/commondir that holds ".", with which libgit2 finds no repository.
void remove_old_placeholder(const Checkout &checkout);

} // namespace bulkhead::sandbox
