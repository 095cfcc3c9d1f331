#include "sandbox/spec/spec.h"

#include "base/cgroups.h"
#include "base/text.h"
#include "config/files.h"
#include "policy/decision/patterns.h"
#include "policy/decision/presets.h"
#include "policy/format/environment.h"
#include "sandbox/developer/developer.h"
#include "sandbox/developer/program.h"
#include "sandbox/developer/ssh.h"
#include "sandbox/spec/home.h"
#include "sandbox/spec/network.h"
#include "sandbox/spec/profile.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

// Without its .git, the next run would take the checkout around this one for ${CHECKOUT}.
void keep_checkout_apart(const std::string &top, Spec &spec) {
    if (!top.empty() &&
        !top_of_checkout(std::string(parent_of(top)), spec.home, spec.identity.user.credentials.uid).empty()) {
        const std::string link = child_of(top, ".git");
        std::error_code missing;
        spec.policy.filesystem.entries.push_back(
            {Kind::no_write, std::filesystem::is_directory(link, missing) ? link + "/commondir" : link,
             "the top of the checkout", true});
    }
}

Result<policy::SandboxPolicy> policy_of(const std::vector<policy::Document> &documents,
                                        const policy::Variables &variables) {
    policy::SandboxPolicy whole;
    for (const policy::Document &document : documents) {
        policy::SandboxPolicy part = TRY(policy::parse_sandbox_policy(document, variables));
        for (Entry &entry : part.filesystem.entries) { // a profile names what only some users have
            entry.from_preset = entry.kind == Kind::read_only && document.file.empty();
        }
        &document == documents.data() ? void(whole = std::move(part)) : whole.add(std::move(part));
    }
    return whole;
}

policy::Variables variables_for(const api::ProjectInfo &project, const std::string &top, const Spec &spec) {
    // A profile is for the home that its programs find, and must hold for a user who has none.
    const std::string profiles_home = spec.home.empty() ? "/nonexistent" : spec.home;
    return {{"USER", spec.identity.user.name},
            {"HOME", spec.options.profile.empty() ? spec.identity.user.home : profiles_home},
            {"WORKDIR", spec.directory},
            {"CHECKOUT", top.empty() ? spec.directory : top},
            {"PROJECT", project.name},
            {"SESSION", spec.options.session},
            {"JOB_ID",
             !project.job.empty() ? project.job : os::job_of_cgroup(os::cgroup_of_process(getpid()).value_or(""))}};
}

Result<> read_policy(const api::ProjectInfo &project, Spec &spec) {
    const Options &options = spec.options;
    std::vector<policy::Document> documents;
    if (!options.profile.empty()) {
        documents = TRY(profile_documents(options.profile, spec.home));
    }
    if (!options.policy_file.empty()) {
        documents.push_back(TRY(config::read_yaml(options.policy_file)));
    }
    if (documents.empty() && options.user.empty()) {
        return {}; // nothing needs the name service, which may be far away
    }
    spec.policy = TRY(policy_of(documents, policy::unexpanded_variables()));
    const bool is_self = options.user == "self" || (options.user.empty() && options.is_preview && geteuid() != 0);
    spec.identity = TRY(options.user.empty() && !is_self ? identity_of(spec.policy)
                                                         : choose_identity(is_self ? "" : options.user, ""));
    spec.home = spec.identity.is_switch ? spec.identity.user.home : spec.home;
    // A confined caller's look at the directories above could be a denial.
    const bool wants_top = std::ranges::any_of(spec.policy.filesystem.entries, [](const Entry &entry) {
        return entry.path.find("${CHECKOUT}") != std::string::npos;
    });
    const std::string top = wants_top ? spec.top() : "";
    spec.policy =
        TRY(policy_of(documents, variables_for(project, top, spec))); // now that it is known whose ${HOME} is meant
    keep_checkout_apart(top, spec);
    return {};
}

Result<> add_variable_flags(const Options &options, policy::Environment &environment) {
    for (const std::string &text : options.variables) {
        const std::string name = text.substr(0, text.find('='));
        if (!policy::is_variable_name(name, name == text)) {
            return fail("--env takes NAME or NAME=VALUE, for one variable");
        }
        if (name == text) {
            environment.keep.push_back({name, "--env " + name});
        } else {
            environment.set[name] = {text.substr(name.size() + 1), "--env " + name};
        }
    }
    return {};
}

// Unlike a file's, a flag's path may be relative or hold `..`, which means what it does to the kernel.
Result<std::string> absolute_path(std::string_view path) {
    std::error_code error;
    std::filesystem::path whole = std::filesystem::absolute(path, error);
    if (!error && std::find(whole.begin(), whole.end(), "..") != whole.end()) {
        whole = std::filesystem::weakly_canonical(whole, error);
    }
    return error ? fail_with(error.value(), "cannot find it") : normal_path(whole.native());
}

Result<> add_flags(Spec &spec) {
    const Options &options = spec.options;
    policy::Filesystem &filesystem = spec.policy.filesystem;
    for (const auto &[flag, kind, paths] : {std::tuple{"--ro ", Kind::read_only, &options.read_only},
                                            {"--rw ", Kind::read_write, &options.read_write},
                                            {"--deny ", Kind::deny, &options.deny},
                                            {"--private ", Kind::private_tmp, &options.private_directories},
                                            {"--socket ", Kind::socket, &options.sockets}}) {
        for (const std::string &text : *paths) {
            const std::string origin = flag + quote(text.substr(0, 100));
            const auto entries = policy::parse_entries(kind, text, origin, absolute_path);
            if (!entries) {
                return fail("{}: {}", origin, entries.error().message);
            }
            std::ranges::copy(*entries, std::back_inserter(filesystem.entries));
            if (kind == Kind::read_write) {
                spec.to_make.emplace(entries->front().path, !names_a_file(text));
            }
        }
    }
    std::ranges::transform(options.accepted_gaps, std::back_inserter(spec.policy.accepted_gaps),
                           policy::gap_kind_named);
    std::ranges::copy_if(options.presets, std::back_inserter(filesystem.presets),
                         [&](const std::string &name) { return !filesystem.includes(name); });
    TRY(add_variable_flags(options, spec.policy.environment));
    TRY(add_network_flags(options, spec.policy.network, spec.policy.environment));
    return policy::check_entries(filesystem.entries);
}

policy::RuleSet resolved_rules(Entries entries) {
    for (Entry &entry : entries) {
        entry.path = site::resolve_for_others(entry.path).path;
    }
    return policy::compile_rules(entries);
}

// A rule that names the directory, or protects a tree around it, says more than this default does.
Result<> add_workdir(Spec &spec) {
    Entries &entries = spec.policy.filesystem.entries;
    if (spec.directory.empty() || spec.directory == "/") {
        return fail("the working directory: {}; start in another, or name directories with --rw",
                    spec.directory.empty() ? "it no longer exists" : "read_write: / is refused");
    }
    const policy::RuleSet rules = resolved_rules(entries);
    const auto *above = nearest(rules, spec.directory);
    const auto is_private = [&](const Entry &entry) {
        return entry.kind == Kind::private_tmp && entry.path == spec.directory;
    };
    if (above != nullptr && above->second.rights != BH_CONNECT) {
        if (const unsigned rights = rights_with_patterns(rules, spec.directory);
            (rights & (BH_READ | BH_WRITE)) == BH_READ && above->first != spec.directory) {
            spec.notes.push_back(fmt::format("{}: the working directory stays read-only; add --rw . to change it",
                                             above->second.origin));
        }
        const auto hides = [&](const Entry &entry) {
            return entry.kind == Kind::private_tmp && is_within(spec.directory, entry.path);
        };
        if ((rights_with_patterns(rules, spec.directory) & BH_WRITE) == 0 || std::ranges::none_of(entries, hides)) {
            return {};
        }
    }
    if (std::ranges::none_of(entries, is_private)) {
        entries.push_back({Kind::read_write, spec.directory, "the working directory"});
    }
    return {};
}

// For flags that only take away or add a preset, which would otherwise leave nothing of the project's paths.
void add_project_rules(const api::ProjectInfo &project, Spec &spec) {
    policy::Filesystem &own = spec.policy.filesystem;
    if (project.has_containers && !own.includes(policy::containers_preset)) {
        own.presets.emplace_back(policy::containers_preset);
    }
    for (const std::string &directory : project.partitions) { // for the roots that it is yet to get
        own.entries.push_back({Kind::read_write, through_views(directory, project.views), "partitioned", true});
    }
    for (const Entries *entries : {&project.entries, &project.job_entries, &std::as_const(spec.personal)}) {
        for (const Entry &entry : *entries) {
            if (entry.kind != Kind::deny && entry.kind != Kind::no_execute && !policy::is_pattern(entry.path)) {
                own.entries.push_back({entry.kind, through_views(entry.path, project.views), entry.origin, true});
            }
        }
    }
}

// Makes the policy file and the config folder read-only, so that a workload cannot widen its own next run.
void protect_own_files(const api::ProjectInfo &project, bool has_agent, Spec &spec) {
    const Options &options = spec.options;
    Entries &entries = spec.has_rules ? spec.policy.filesystem.entries : spec.project_additions;
    const auto protect = [&](const std::string &path, const char *origin) {
        const site::Resolved place = site::resolve(absolute_path(path).value_or("/proc/self"));
        if (place.error != 0 || place.is_per_process()) {
            return;
        }
        for (const std::string &name : place.links) {
            entries.push_back(
                {Kind::no_write, spec.has_rules ? through_views(name, project.views) : name, origin, true});
        }
        entries.push_back(
            {Kind::no_write, spec.has_rules ? through_views(place.path, project.views) : place.path, origin, true});
    };
    if (!options.policy_file.empty()) {
        protect(options.policy_file, "the policy file");
    }
    if (options.config_directory.empty() || (has_agent && !spec.has_rules)) { // the agent protects its own
        return;
    }
    const std::string folder = site::resolve(absolute_path(options.config_directory).value_or("/")).path;
    const auto is_listed = [&](const Entry &entry) { return entry.kind == Kind::read_write && entry.path == folder; };
    for (const char *part : std::ranges::any_of(spec.has_rules ? entries : project.entries, is_listed)
                                ? std::vector{"/agent.yaml", "/projects"}
                                : std::vector{""}) {
        protect(options.config_directory + part, "the config folder");
    }
}

bool grants_paths(const Options &options) {
    return !options.policy_file.empty() || !options.profile.empty() || !options.read_write.empty() ||
           std::ranges::any_of(options.read_only,
                               [](const std::string &text) { return ("/" + text).find("/**/") == std::string::npos; });
}

} // namespace

std::string Spec::top() const {
    return top_of_checkout(directory, home, identity.is_switch ? identity.user.credentials.uid : geteuid());
}

bool narrows_project(const Options &options) {
    return grants_paths(options) || !options.read_only.empty() || !options.deny.empty() ||
           !options.private_directories.empty() || !options.sockets.empty() || !options.presets.empty() ||
           !options.allowed_hosts.empty() || options.no_network || options.ssh_agent;
}

Result<Spec> read_spec(const Options &options, const Context &context) {
    const api::ProjectInfo &project = context.project;
    std::error_code deleted;
    Spec spec{.options = options,
              .has_rules = options.project.empty() || narrows_project(options),
              .directory = std::filesystem::current_path(deleted),
              .home = own_home()};
    TRY(read_policy(project, spec));
    TRY(add_flags(spec));
    if (!project.user_entries.empty()) { // or nothing needs the name service, which may be far away
        spec.personal = site::personal_entries(project.user_entries,
                                               spec.identity.is_switch ? spec.identity.user
                                                                       : TRY(os::find_user(std::to_string(geteuid()))));
    }
    policy::Filesystem &filesystem = spec.policy.filesystem;
    if (filesystem.include_workdir || (options.project.empty() && !grants_paths(options))) {
        TRY(add_workdir(spec));
    } else if (spec.has_rules && !grants_paths(options)) {
        add_project_rules(project, spec);
    }
    if (const policy::SandboxPolicy &own = spec.policy;
        options.is_job_step && (own.environment.is_filtered || own.has_pid_namespace || own.has_own_home)) {
        return fail("Slurm starts a step itself, so its policy cannot have environment, home or pid_namespace; put "
                    "`bulkhead run --policy FILE --` before the step's command");
    }
    if (filesystem.includes("developer")) {
        TRY(add_developer_rules(spec));
    }
    if (spec.git || spec.policy.has_own_home) {
        add_state(spec);
    }
    if (options.ssh_agent) {
        TRY(add_ssh_agent(spec));
    }
    if (!options.profile.empty() && !options.command.empty()) {
        std::ranges::move(installation_of(options.command, resolved_rules(filesystem.with_presets()), spec.home),
                          std::back_inserter(filesystem.entries));
    }
    TRY(policy::check_network(spec.policy.network));
    protect_own_files(project, context.has_agent, spec);
    if (options.is_job_step || filesystem.includes("slurm")) {
        std::ranges::copy(project.job_entries, std::back_inserter(filesystem.entries));
    }
    return spec;
}

Result<policy::RuleSet> nested_rules(const Options &options, const site::OnDisk &on_disk) {
    const Spec spec = TRY(read_spec(options, {.project = {.name = options.project}}));
    Entries entries = spec.policy.filesystem.with_presets();
    std::ranges::copy(spec.git ? spec.git->unsupervised : Entries(), std::back_inserter(entries));
    return policy::compile_rules(TRY(site::resolve_for_sandbox(entries, false, on_disk)).entries);
}

bool names_a_file(std::string_view text) {
    const std::string_view name = text.substr(text.rfind('/') + 1);
    const size_t dot = name.rfind('.');
    if (dot == std::string_view::npos) {
        return false;
    }
    if (dot == 0) {
        return name.ends_with("rc") || name.ends_with("history");
    }
    return !name.ends_with(".d") && dot + 1 < name.size() &&
           std::isalpha(static_cast<unsigned char>(name[dot + 1])) != 0;
}

} // namespace bulkhead::sandbox
