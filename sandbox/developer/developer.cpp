#include "sandbox/developer/developer.h"

#include "base/text.h"
#include "policy/decision/patterns.h"
#include "sandbox/spec/home.h"
#include "sandbox/spec/network.h"
#include "sandbox/spec/profile.h"

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

// What a program runs, or takes commands from, when it is started in a directory or a shell enters one.
constexpr std::string_view settings_that_run =
    // Editors.
    ".vscode *.code-workspace .devcontainer .devcontainer.json .idea .zed .helix .nvim.lua .nvimrc .exrc .lazy.lua "
    ".dir-locals.el "
    // Shells, and the version managers that hook into them.
    ".envrc .direnv mise.toml mise.*.toml .mise* .rvmrc "
    // Hook managers.
    ".pre-commit-config.y*ml prek.toml lefthook* .lefthook* .husky .huskyrc* .lintstagedrc* lint-staged.config.* "
    ".simple-git-hooks* .overcommit.yml "
    // Coding agents.
    ".mcp.json .claude .codex .gemini .cursor .opencode opencode.json* .aider.conf.yml";

void add_settings_that_run(const std::string &tree, Spec &spec) {
    Entries &entries = spec.policy.filesystem.entries;
    // Packages bring such files along. An exception would lift the policy's own patterns too.
    if (std::ranges::none_of(entries, policy::is_pattern, &Entry::path)) {
        for (const char *name : {"node_modules", "site-packages"}) {
            entries.push_back({Kind::except, policy::Pattern{tree, "", name}.path(), developer_origin, true});
        }
    }
    const policy::Origin origin = runs_outside_origin;
    for (const std::string &name : split(settings_that_run, ' ')) {
        entries.push_back({Kind::no_write, policy::Pattern{tree, "", name}.path(), origin, true});
    }
}

Result<> refuse_home_as_checkout(const Spec &spec) {
    for (const Entry &entry : spec.policy.filesystem.entries) {
        if (entry.kind == Kind::read_write && entry.path == spec.directory && !spec.home.empty() &&
            is_within(site::resolve(spec.home).path, entry.path) && !spec.to_make.contains(entry.path)) {
            return fail("{}: {} holds your home directory, with its keys and start-up files; start in a checkout, or "
                        "name it with --rw",
                        entry.origin, quote(entry.path));
        }
    }
    return {};
}

// Libraries that read git's settings know no GIT_CONFIG_GLOBAL, so the files stay readable where that is harmless.
std::vector<std::string> readable_settings(const Spec &spec) {
    const GitConfig &global = spec.git->checkout.global;
    std::vector<std::string> files = spec.settings.authorities;
    for (const auto *more : {&global.mentioned, &global.excludes, &global.hooks}) {
        std::ranges::copy(*more, std::back_inserter(files));
    }
    const bool has_copy = spec.settings.copies.contains("GIT_CONFIG_GLOBAL");
    if (!spec.settings.has_git_secrets && !(has_copy && spec.policy.has_own_home)) {
        std::ranges::copy_if(global.files, std::back_inserter(files), [](const std::string &file) {
            const std::string text = read_file_head(file);
            return without_secrets(text) == text;
        });
    }
    return files;
}

// Programs outside run these, or the next run takes its hosts from them. They may be symlinks into the checkout.
void protect_files_in_home(Spec &spec) {
    for (const auto &files : {start_up_files_in_home(spec.home), profile_sources(spec.home), spec.settings.sources,
                              spec.settings.authorities}) {
        for (const std::string &file : files) {
            if (!spec.git->exempt.contains(file)) {
                spec.policy.filesystem.entries.push_back({Kind::no_write, file, developer_origin, true});
            }
        }
    }
}

void add_user_settings(Spec &spec) {
    Entries &entries = spec.policy.filesystem.entries;
    policy::Network &network = spec.policy.network;
    spec.settings = read_user_settings(spec.git->checkout, spec.git->listed, network.is_restricted);
    std::ranges::copy(spec.settings.notes, std::back_inserter(spec.notes));
    std::ranges::move(read_only_in(spec.home, readable_settings(spec)), std::back_inserter(entries));
    // Cargo also looks in each directory above the checkout, and stops at settings that it cannot read.
    if (const std::string folder = spec.home + "/.cargo";
        !spec.settings.cargo_files.empty() && is_within(spec.directory, site::resolve(spec.home).path) &&
        policy::rights_at(spec.git->listed, folder + "/config.toml") == 0) {
        entries.push_back({Kind::private_tmp, folder, developer_origin, true});
    }
    if (!network.rules.empty()) {
        allow_mirrors(network, spec.settings.mirrors);
    }
    std::ranges::copy(spec.settings.credentials, std::back_inserter(network.credentials));
    network.authorities = spec.settings.authorities;
}

} // namespace

Result<> add_developer_rules(Spec &spec) {
    TRY(refuse_home_as_checkout(spec));
    Entries &entries = spec.policy.filesystem.entries;
    std::ranges::move(tools_in_home(spec.home), std::back_inserter(entries));
    spec.git = git_rules_for(spec.directory, {spec.top(), spec.home, global_git_config(spec.home)}, entries);
    std::ranges::copy(spec.git->notes, std::back_inserter(spec.notes));
    if (!spec.git->tree.empty()) {
        add_settings_that_run(spec.git->tree, spec);
    }
    std::ranges::copy(spec.git->entries, std::back_inserter(entries));
    if (spec.options.is_job_step) { // Slurm gives a step its variables, and a job needs them all
        std::ranges::move(read_only_in(spec.home, readable_settings(spec)), std::back_inserter(entries));
        return {};
    }
    add_user_settings(spec);
    protect_files_in_home(spec);
    if (policy::Environment &environment = spec.policy.environment; !environment.is_filtered) {
        environment.is_filtered = true;
        environment.origin = developer_origin;
    }
    return {};
}

void add_state(Spec &spec) {
    if (spec.home.empty() || spec.directory.empty() || spec.options.is_job_step) {
        return;
    }
    const std::string top = spec.git ? spec.git->checkout.top : spec.top();
    const CheckoutState state = state_of(spec.home, top.empty() ? spec.directory : top);
    const site::Resolved place = site::resolve(state.folder);
    if (access(place.path.substr(0, place.reached).c_str(), W_OK) != 0) {
        return;
    }
    Entries &entries = spec.policy.filesystem.entries;
    // A rule around the folder would open other checkouts' state. A preset's rule does not hold beneath a `deny`.
    const std::string all(parent_of(state.folder));
    const bool is_exposed = (policy::rights_at(policy::compile_rules(entries), all) & BH_READ) != 0;
    const char *origin = "the checkout's cache";
    if (is_exposed) {
        entries.push_back({Kind::deny, all, origin});
    }
    for (const std::string &directory :
         {spec.git ? state.cache() : "", spec.policy.has_own_home ? state.home(spec.options.profile) : ""}) {
        if (!directory.empty()) {
            entries.push_back({Kind::read_write, directory, origin, !is_exposed});
            spec.to_make[directory] = true;
        }
    }
    spec.state = state;
}

} // namespace bulkhead::sandbox
