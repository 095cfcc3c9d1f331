#include "sandbox/own_rules.h"

#include "base/cgroups.h"
#include "base/text.h"
#include "policy/decision/patterns.h"
#include "policy/decision/presets.h"
#include "sandbox/home.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

using policy::Entries;
using policy::Entry;
using policy::Kind;

Result<> read_policy(const Options &options, Plan &plan) {
    if (options.policy_file.empty() && options.user.empty()) {
        return {}; // nothing needs the name service, which may be far away
    }
    std::optional<policy::Document> document;
    if (!options.policy_file.empty()) {
        document = TRY(policy::read_yaml(options.policy_file));
        plan.policy = TRY(policy::parse_sandbox_policy(*document, policy::unexpanded_variables()));
    }
    plan.identity = TRY(options.user.empty() ? identity_of(plan.policy)
                                             : choose_identity(options.user == "self" ? "" : options.user, ""));
    if (document) { // again, now that it is known whose ${HOME} is meant
        const policy::Variables variables = {
            {"USER", plan.identity.user.name},
            {"HOME", plan.identity.user.home},
            {"WORKDIR", plan.directory},
            {"PROJECT", plan.project.name},
            {"SESSION", options.session},
            {"JOB_ID", !plan.project.job.empty() ? plan.project.job
                                                 : os::job_of_cgroup(os::cgroup_of_process(getpid()).value_or(""))}};
        plan.policy = TRY(policy::parse_sandbox_policy(*document, variables));
    }
    return {};
}

// Unlike a file's, a flag's path may be relative or hold `..`, which means what it does to the kernel.
Result<std::string> whole_path(std::string_view path) {
    std::error_code error;
    std::filesystem::path whole = std::filesystem::absolute(path, error);
    if (!error && std::find(whole.begin(), whole.end(), "..") != whole.end()) {
        whole = std::filesystem::weakly_canonical(whole, error);
    }
    return error ? fail_with(error.value(), "cannot find it") : normal_path(whole.native());
}

Result<> add_flags(const Options &options, policy::Filesystem &filesystem) {
    for (const auto &[flag, kind, paths] : {std::tuple{"--ro ", Kind::read_only, &options.read_only},
                                            {"--rw ", Kind::read_write, &options.read_write},
                                            {"--deny ", Kind::deny, &options.deny},
                                            {"--private ", Kind::private_tmp, &options.private_directories},
                                            {"--socket ", Kind::socket, &options.sockets}}) {
        for (const std::string &text : *paths) {
            const std::string origin = flag + inert(text.substr(0, 100));
            const auto entries = policy::parse_entries(kind, text, origin, whole_path);
            if (!entries) {
                return fail("{}: {}", origin, entries.error().message);
            }
            std::ranges::copy(*entries, std::back_inserter(filesystem.entries));
        }
    }
    std::ranges::copy_if(options.presets, std::back_inserter(filesystem.presets),
                         [&](const std::string &name) { return !filesystem.includes(name); });
    return policy::check_entries(filesystem.entries);
}

policy::RuleSet resolved_rules(Entries entries) {
    for (Entry &entry : entries) {
        entry.path = policy::resolve_for_others(entry.path).path;
    }
    return policy::compile_rules(entries);
}

// A rule that names the directory, or protects a tree around it, says more than this default does.
Result<> add_workdir(Plan &plan) {
    Entries &entries = plan.policy.filesystem.entries;
    if (plan.directory.empty() || plan.directory == "/") {
        return fail("the working directory: {}; start in another, or name directories with --rw",
                    plan.directory.empty() ? "it no longer exists" : "read_write: / is refused");
    }
    const policy::RuleSet rules = resolved_rules(entries);
    const auto *above = nearest(rules, plan.directory);
    const auto is_private = [&](const Entry &entry) {
        return entry.kind == Kind::private_tmp && entry.path == plan.directory;
    };
    if (above != nullptr && above->second.rights != BH_CONNECT) {
        if (const unsigned rights = rights_with_patterns(rules, plan.directory);
            (rights & (BH_READ | BH_WRITE)) == BH_READ && above->first != plan.directory) {
            plan.notes.push_back(fmt::format("{}: the working directory stays read-only; add --rw . to change it",
                                             above->second.origin));
        }
        const auto hides = [&](const Entry &entry) {
            return entry.kind == Kind::private_tmp && is_within(plan.directory, entry.path);
        };
        if ((rights_with_patterns(rules, plan.directory) & BH_WRITE) == 0 || std::ranges::none_of(entries, hides)) {
            return {};
        }
    }
    if (std::ranges::none_of(entries, is_private)) {
        entries.push_back({Kind::read_write, plan.directory, "the working directory"});
    }
    return {};
}

// For flags that only take away or add a preset, which would otherwise leave nothing of the project's paths.
void add_projects_rules(Plan &plan) {
    policy::Filesystem &own = plan.policy.filesystem;
    if (plan.project.has_containers && !own.includes(policy::containers_preset)) {
        own.presets.emplace_back(policy::containers_preset);
    }
    for (const std::string &directory : plan.project.partitions) { // for the roots that it is yet to get
        own.entries.push_back({Kind::read_write, through_views(directory, plan.project.views), "partitioned", true});
    }
    for (const Entries *entries : {&plan.project.entries, &plan.project.job_entries}) {
        for (const Entry &entry : *entries) {
            if (entry.kind != Kind::deny && entry.kind != Kind::no_execute && !policy::is_pattern(entry.path)) {
                own.entries.push_back({entry.kind, through_views(entry.path, plan.project.views), entry.origin, true});
            }
        }
    }
}

// So that it cannot widen its own next run.
void protect_own_files(const Options &options, Plan &plan) {
    Entries &entries = plan.has_rules ? plan.policy.filesystem.entries : plan.project.entries;
    const auto protect = [&](const std::string &path, const char *origin) {
        const policy::Resolved place = policy::resolve(whole_path(path).value_or("/proc/self"));
        if (place.error != 0 || place.is_per_process()) {
            return;
        }
        for (const std::string &name : place.links) {
            entries.push_back(
                {Kind::no_write, plan.has_rules ? through_views(name, plan.project.views) : name, origin, true});
        }
        entries.push_back({Kind::no_write, plan.has_rules ? through_views(place.path, plan.project.views) : place.path,
                           origin, true});
    };
    if (!options.policy_file.empty()) {
        protect(options.policy_file, "the policy file");
    }
    if (options.config_directory.empty() || (plan.agent && !plan.has_rules)) { // the agent protects its own
        return;
    }
    const std::string folder = policy::resolve(whole_path(options.config_directory).value_or("/")).path;
    const auto is_listed = [&](const Entry &entry) { return entry.kind == Kind::read_write && entry.path == folder; };
    for (const char *part :
         std::ranges::any_of(entries, is_listed) ? std::vector{"/agent.yaml", "/projects"} : std::vector{""}) {
        protect(options.config_directory + part, "the config folder");
    }
}

Result<> add_developers_rules(Plan &plan) {
    Entries &entries = plan.policy.filesystem.entries;
    const std::string home = plan.identity.is_switch ? plan.identity.user.home : own_home();
    for (const Entry &entry : entries) {
        if (entry.kind == Kind::read_write && entry.path == plan.directory && !home.empty() &&
            is_within(policy::resolve(home).path, entry.path) && !entry.origin.text().starts_with("--")) {
            return fail("{}: {} holds your home directory, with its keys and start-up files; start in a checkout, or "
                        "name it with --rw",
                        entry.origin, inert(entry.path));
        }
    }
    std::ranges::move(tools_in_home(home), std::back_inserter(entries));
    if (!plan.directory.empty()) {
        plan.checkout = guard_checkout(plan.directory, home, entries);
        std::ranges::copy(plan.checkout.entries, std::back_inserter(entries));
        std::ranges::copy(plan.checkout.notes, std::back_inserter(plan.notes));
    }
    return {};
}

bool grants_paths(const Options &options) {
    return !options.policy_file.empty() || !options.read_write.empty() ||
           std::ranges::any_of(options.read_only,
                               [](const std::string &text) { return ("/" + text).find("/**/") == std::string::npos; });
}

} // namespace

bool narrows_project(const Options &options) {
    return grants_paths(options) || !options.read_only.empty() || !options.deny.empty() ||
           !options.private_directories.empty() || !options.sockets.empty() || !options.presets.empty();
}

Result<> add_own_rules(const Options &options, Plan &plan) {
    std::error_code deleted;
    plan.directory = std::filesystem::current_path(deleted);
    plan.has_rules = options.project.empty() || narrows_project(options);
    TRY(read_policy(options, plan));
    TRY(add_flags(options, plan.policy.filesystem));
    if (plan.policy.filesystem.include_workdir || (options.project.empty() && !grants_paths(options))) {
        TRY(add_workdir(plan));
    } else if (plan.has_rules && !grants_paths(options)) {
        add_projects_rules(plan);
    }
    if (plan.policy.filesystem.includes("developer")) {
        TRY(add_developers_rules(plan));
    }
    protect_own_files(options, plan);
    return {};
}

Result<policy::Entries> entries_of_policy(Options options, const control::ProjectInfo &project) {
    Plan plan{.project = project};
    plan.project.name = options.project;
    if (options.user.empty() && geteuid() != 0 && !options.policy_file.empty()) {
        options.user = "self";
    }
    TRY(add_own_rules(options, plan));
    return plan.policy.filesystem.with_presets();
}

} // namespace bulkhead::sandbox
