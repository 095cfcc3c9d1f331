#include "api/client.h"
#include "base/storage.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/sandbox_flags.h"
#include "cli/why_network.h"
#include "compile/limits.h"
#include "config/files.h"
#include "policy/decision/owners.h"
#include "policy/decision/patterns.h"
#include "review/common_paths.h"
#include "sandbox/launch.h"
#include "sandbox/plan/supervision.h"
#include "site/instances.h"

#include <nlohmann/json.hpp>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <set>

namespace bulkhead::cli {
namespace {

struct CheckOptions {
    std::string path;
    sandbox::Options sandbox;
    bool json = false;
};

using Properties = std::vector<std::pair<std::string, std::string>>;

// One sandbox policy, one project, one file of hidden roots, or the agent's settings.
struct Section {
    std::string kind, name;
    Properties properties;
    policy::Entries entries;
    std::vector<policy::View> views;
    std::vector<std::array<std::string, 3>> other_rows; // shares, hidden roots and hosts, as rules_of() has them
};

struct CheckResult {
    std::vector<Section> sections;
    std::vector<std::string> warnings;
};

Section describe(const policy::SandboxPolicy &sandbox, const std::string &file) {
    std::vector<std::array<std::string, 3>> rows = describe_network(sandbox.network);
    for (const auto &[glob, origin] : sandbox.environment.keep) {
        rows.push_back({glob, "keeps variable", origin.text()});
    }
    for (const auto &[name, value] : sandbox.environment.set) {
        rows.push_back({name, "sets variable", value.origin.text()});
    }
    return {"policy",
            file,
            {{"include_workdir", sandbox.filesystem.include_workdir ? "true" : "false"},
             {"compatibility", sandbox.hard_requirement ? "hard_requirement" : "best_effort"},
             {"run_as_user", sandbox.user},
             {"run_as_group", sandbox.group},
             {"umask", sandbox.umask ? fmt::format("{:03o}", *sandbox.umask) : ""},
             {"network", sandbox.network.is_restricted ? "restricted" : "open"}},
            sandbox.filesystem.with_presets(),
            {},
            std::move(rows)};
}

Section describe(const policy::Project &project) {
    Section section{"project",
                    project.name,
                    {{"mode", mode_name(project.mode)},
                     {"users", joined(project.users, " ")},
                     {"groups", joined(project.groups, " ")},
                     {"cgroups", joined(project.match.cgroups, " ")},
                     {"slurm_accounts", joined(project.match.slurm_accounts, " ")}},
                    project.entries()};
    for (const policy::Share &share : project.shares) {
        section.other_rows.push_back({share.path, "shared with " + joined(share.with, ","), share.origin.text()});
    }
    for (const policy::Entry &entry : project.recorded) {
        section.other_rows.push_back({entry.path, "recorded", entry.origin.text()});
    }
    std::ranges::move(describe_network(project.network), std::back_inserter(section.other_rows));
    std::ranges::copy(project.job_entries, std::back_inserter(section.entries));
    section.views = project.views;
    return section;
}

Section describe_hidden(const policy::Entries &roots, const std::string &file) {
    Section section{"hidden", file};
    for (const policy::Entry &root : roots) {
        section.other_rows.push_back({root.path, "hidden", root.origin.text()});
    }
    return section;
}

Section describe(const policy::Settings &settings) {
    std::vector<std::string> snapshots;
    for (const auto &[name, count] : settings.snapshots) {
        snapshots.push_back(name);
    }
    return {"agent",
            "settings",
            {{"metrics_address", settings.metrics_address},
             {"conceal", settings.conceal ? "true" : "false"},
             {"partitioned", joined(settings.partitioned, " ")},
             {"snapshots", joined(snapshots, " ")},
             {"guard", joined(settings.guard, " ")},
             {"exempt", joined(settings.exempt.cgroups, " ")},
             {"unmatched_jobs", policy::unmatched_choices().at(static_cast<size_t>(settings.unmatched_jobs))},
             {"logins", settings.guards_logins ? "guarded" : "left_alone"},
             {"submit_hosts_without_agent", joined(settings.submit_hosts_without_agent, " ")},
             {"max_age", fmt::format("{}s", settings.retention.max_age.count())},
             {"max_size", std::to_string(settings.retention.max_size)},
             {"quota_sandboxes", std::to_string(settings.quotas.sandboxes)},
             {"quota_components", std::to_string(settings.quotas.components)},
             {"quota_records", std::to_string(settings.quotas.records)},
             {"quota_filesystems", std::to_string(settings.quotas.filesystems)},
             {"quota_time", fmt::format("{}%", settings.quotas.time)},
             {"quota_connections", std::to_string(settings.quotas.connections)}}};
}

// Every warning that the agent would give for this configuration.
Result<std::vector<std::string>> warnings_for(const policy::Config &config) {
    const site::Site site = TRY(site::resolve_site(config));
    std::vector<std::string> warnings = TRY(compile::check_limits(config, site));
    std::ranges::copy(config.warnings, std::back_inserter(warnings));
    std::ranges::copy(site.unjoined, std::back_inserter(warnings));
    std::ranges::copy(site.flaws, std::back_inserter(warnings));
    std::ranges::copy(site.problems, std::back_inserter(warnings));
    std::ranges::move(find_open_targets_in_partitions(config, site), std::back_inserter(warnings));
    std::ranges::move(describe_skipped(config), std::back_inserter(warnings));
    std::ranges::move(review::describe_common_paths(config, site), std::back_inserter(warnings));
    for (const auto &[name, project] : config.projects) {
        if (const policy::Template *replaced = config.template_replaced_by(project)) {
            warnings.push_back(fmt::format(
                "{}: project {} gets no change of the template for {}; `bulkhead project follow {}` joins them",
                project.origin, name, quote(replaced->directory), name));
        }
        if (!project.job_entries.empty() && !(project.match.cgroups.empty() && project.match.kubernetes.empty())) {
            warnings.push_back(fmt::format("{}: {} holds for jobs and sandboxes, and not for the pods and cgroups that "
                                           "it matches, whose user is unknown",
                                           project.job_entries.front().origin,
                                           quote(policy::as_in_file(project.job_entries.front().path))));
        }
        std::ranges::move(find_spanning_rules(site.owners, name, project.filesystem.entries),
                          std::back_inserter(warnings));
    }
    for (const std::string &place : os::stalled_places()) {
        warnings.push_back(fmt::format(
            "the storage at {} does not answer, so its paths are checked as they are written", quote(place)));
    }
    return warnings;
}

Result<CheckResult> check_path(const std::string &path) {
    CheckResult result;
    if (std::error_code unreadable; std::filesystem::is_directory(path, unreadable)) {
        site::probe_mounts_except(path);
        const policy::Config config = TRY(config::load_config(path));
        result = {{describe(config.settings)}, TRY(warnings_for(config))};
        for (const auto &[name, project] : config.projects) {
            result.sections.push_back(describe(project));
        }
        for (const auto &[file, hidden] : config.hidden) {
            result.sections.push_back(describe_hidden(hidden.roots, file));
        }
        return result;
    }
    const policy::Document document = TRY(config::read_yaml(path));
    if (std::filesystem::path(path).filename() == "agent.yaml") {
        result.sections.push_back(describe(TRY(policy::parse_settings(document))));
    } else if (policy::lists_hidden_roots(document)) {
        result.sections.push_back(describe_hidden(TRY(policy::parse_hidden_roots(document)), path));
    } else if (policy::is_project(document)) {
        TRY(policy::discover_directory(document));
        const auto project = TRY(policy::parse_project(document, "${PROJECT}"));
        result = {
            {describe(project)},
            project.follows.empty()
                ? TRY(warnings_for({.projects = {{project.name, project}}}))
                : std::vector{fmt::format(
                      "this is only what the file adds to the template for {}; check the config folder for the whole",
                      quote(project.follows))}};
    } else {
        const auto sandbox = TRY(policy::parse_sandbox_policy(document, policy::unexpanded_variables()));
        result = {{describe(sandbox, path)}, sandbox.warnings};
        if (const auto identity = sandbox::identity_of(sandbox); !identity) {
            result.warnings.push_back(identity.error().message);
        }
        TRY(compile::check_sandbox_limits(result.sections[0].entries));
        if (const size_t rules = policy::compile_rules(result.sections[0].entries).size();
            rules > api::max_sandbox_rules) {
            return fail("{}: the policy has {} rules with its presets; the agent's limit is {}", quote(path), rules,
                        api::max_sandbox_rules);
        }
    }
    return result;
}

// A profile's rules depend on the user and the checkout, so it is shown as it would be here.
Result<CheckResult> check_profile(const CheckOptions &options) {
    sandbox::Options flags = with_config_folder(options.sandbox, {});
    flags.policy_file = options.path;
    const sandbox::Plan plan = TRY(sandbox::preview(flags));
    return CheckResult{{describe(plan.spec.policy, flags.profile)}, plan.notes};
}

// Each rule's path, rights and origin. Patterns that other rules imply are left out.
std::vector<std::array<std::string, 3>> rules_of(const Section &section) {
    std::vector<std::array<std::string, 3>> rules;
    for (const auto &[path, rule] : policy::compile_rules(section.entries)) {
        if (!policy::is_pattern(path) || !rule.from_preset || rule.rights != 0) {
            rules.push_back({policy::as_in_file(policy::spelled(path)), describe_rule(path, rule), rule.origin});
        }
    }
    for (const policy::Entry &entry : section.entries) {
        if (entry.kind == policy::Kind::private_tmp) {
            rules.push_back({entry.path, "private", entry.origin.text()});
        }
    }
    std::ranges::copy(section.other_rows, std::back_inserter(rules));
    return rules;
}

Json as_json(const Section &section) {
    Json object = {{"kind", section.kind}, {"name", section.name}};
    for (const auto &[key, value] : section.properties) {
        const Json known = value == "true" || value == "false" ? Json(value == "true") : Json(value);
        object[key] = value.empty() ? Json() : known;
    }
    object["rules"] = Json::array();
    for (const auto &[path, rights, origin] : rules_of(section)) {
        object["rules"].push_back({{"path", path}, {"rights", rights}, {"origin", origin}});
    }
    return object;
}

void print(const Section &section) {
    fmt::print("{} {}\n", section.kind, quote(section.name));
    Rows rows;
    for (const auto &[key, value] : section.properties) {
        if (!value.empty()) {
            rows.push_back({"", key, quote(value)});
        }
    }
    for (const auto &[path, rights, origin] : rules_of(section)) {
        rows.push_back({"", rights, quote(path), origin});
    }
    print_table(rows);
}

// How this machine would enforce the file.
struct Enforcement {
    std::vector<std::string> layers, supervised;
    sandbox::Gaps gaps;
    std::string refusal;
};

// A policy gets the plan that `run` would make here. Where that needs more than the file gives, and for a project, the
// layers are those of a sandbox with no rules of its own.
Enforcement enforcement_of(const CheckOptions &options, const CheckResult &result) {
    sandbox::Options flags = with_config_folder(options.sandbox, {});
    if (result.sections.size() == 1 && result.sections[0].kind == "policy") {
        sandbox::Options with_file = flags;
        with_file.policy_file = options.path;
        if (const auto plan = sandbox::preview(with_file)) {
            const auto allowed = refuse_gaps(plan->gaps, plan->spec.policy);
            Enforcement found{plan->layer_names(), {}, plan->gaps, allowed ? "" : allowed.error().message};
            std::ranges::transform(plan->supervision.trees, std::back_inserter(found.supervised),
                                   [](const auto &tree) { return tree.first; });
            return found;
        }
    }
    flags.read_only = {"/usr"};
    flags.private_directories = {"/tmp"}; // so that the mounts layer is tried
    const auto plan = sandbox::preview(flags);
    if (!plan) {
        return {.refusal = plan.error().message};
    }
    const sandbox::Layers &layers = plan->host.layers;
    Enforcement found{.gaps = gaps_of_layers(layers)};
    if (!layers.bpf && !layers.supervisor) {
        found.gaps.push_back(gap_without_supervisor({.reads = true}, layers));
    }
    for (const Section &section : result.sections) {
        std::ranges::move(gaps_without_mounts(layers, section.entries, section.views), std::back_inserter(found.gaps));
        if (!layers.bpf &&
            std::ranges::count(section.entries, policy::Origin("preset containers"), &policy::Entry::origin) != 0) {
            found.gaps.push_back(
                {policy::GapKind::unavailable, "preset containers: no container can start, since it needs the agent"});
        }
    }
    return found;
}

int check(const CheckOptions &options) {
    if (options.path.empty() && options.sandbox.profile.empty()) {
        return report({"check needs a file, a config folder or --profile"}, bad_input);
    }
    const auto result = options.sandbox.profile.empty() ? check_path(options.path) : check_profile(options);
    if (!result) {
        return report(result.error(), bad_input);
    }
    std::ranges::for_each(std::set(result->warnings.begin(), result->warnings.end()), notice);
    Json sections = Json::array();
    for (const Section &section : result->sections) {
        options.json ? sections.push_back(as_json(section)) : print(section);
    }
    const Enforcement here = enforcement_of(options, *result);
    std::set<std::string> gaps;
    std::ranges::transform(here.gaps, std::inserter(gaps, gaps.end()), &sandbox::Gap::text);
    if (options.json) {
        print_json({{"sections", sections},
                    {"warnings", result->warnings},
                    {"layers", here.layers},
                    {"supervised", here.supervised},
                    {"gaps", gaps},
                    {"refusal", or_null(here.refusal)}});
        return success;
    }
    if (!here.layers.empty()) {
        Rows rows = {{"", "layers", joined(here.layers, ", ")}};
        for (const std::string &tree : here.supervised) {
            rows.push_back({"", "supervised", quote(tree)});
        }
        fmt::print("in this directory\n");
        print_table(rows);
    }
    if (!gaps.empty()) {
        fmt::print("not enforced on this machine\n  {}\n", joined({gaps.begin(), gaps.end()}, "\n  "));
    }
    if (!here.refusal.empty()) {
        fmt::print("run would not start: {}\n", here.refusal.substr(here.refusal.rfind('\n') + 1));
    }
    return success;
}

} // namespace

void add_check(Command &program) {
    auto [command, options] = program.add("check", check, "Validate a file or a config folder, and print its rules");
    command.json(options.json);
    add_profile_flag(command, options.sandbox);
    add_variable_flag(command, options.sandbox);
    add_gap_flag(command, options.sandbox);
    command.text("path", options.path, "FILE|DIR", "What to check");
}

} // namespace bulkhead::cli
