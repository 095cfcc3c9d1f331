#include "migrate/projects.h"

#include "base/text.h"
#include "config/files.h"
#include "config/project_edit.h"
#include "policy/decision/patterns.h"
#include "policy/format/list_edit.h"

#include <algorithm>

namespace bulkhead::migrate {
namespace {

using policy::Project;

// The session that the path lies in, beneath that directory, and the project that gets it.
const SessionMap::value_type *session_at(const Plan &plan, std::string_view path, const std::string &directory) {
    if (path == directory || !is_within(path, directory)) {
        return nullptr;
    }
    const auto found = plan.sessions.find(split(path.substr(directory.size()), '/').front());
    return found == plan.sessions.end() ? nullptr : &*found;
}

// Where a declared path or pattern of the project must be repeated. Empty if nowhere.
std::string counterpart_of(const Plan &plan, const site::Site &site, const std::string &project,
                           const std::string &declared) {
    const std::string path = site.resolutions.of(declared).path;
    const std::string_view place = policy::place_of(path);
    if (const auto *session = session_at(plan, place, plan.source())) {
        return session->second == project ? rebased(path, plan.source(), plan.sessions_of(project)) : "";
    }
    const bool misses_copies =
        policy::is_pattern(path) && is_within(plan.source(), place) && !is_within(plan.sessions_of(project), place);
    return misses_copies ? plan.sessions_of(project) + path.substr(path.find("//")) : "";
}

std::string unfinished_copies(const Plan &plan, const std::string &project) {
    return policy::Pattern{plan.root_of(project), "", std::string(unfinished) + "*"}.path();
}

// Returns whether the project has a rule that may hold inside its copies.
Result<bool> add_root_and_rules(const Plan &plan, const site::Site &site, config::ProjectFile &file) {
    const Project before = file.project();
    TRY(file.add_root(plan.root_of(before.name)));
    for (const policy::Entry &entry : before.recorded) {
        if (const std::string counterpart = counterpart_of(plan, site, before.name, entry.path); !counterpart.empty()) {
            TRY(file.add_recorded(counterpart));
        }
    }
    bool has_rules = false;
    for (const policy::Entry &rule : before.written_filesystem().entries) {
        if (const std::string counterpart = counterpart_of(plan, site, before.name, rule.path); !counterpart.empty()) {
            TRY(file.add_rule(rule.kind, counterpart));
            has_rules = true;
        }
        has_rules |= rule.kind == policy::Kind::deny;
    }
    return has_rules;
}

Result<> add_project(const Plan &plan, const site::Site &site, config::ProjectFile &file) {
    const Project before = file.project();
    TRY(add_root_and_rules(plan, site, file));
    TRY(file.add_view({plan.sessions_of(before.name), plan.source()}));
    for (const policy::Share &share : before.shares) {
        if (const std::string counterpart = counterpart_of(plan, site, before.name, share.path); !counterpart.empty()) {
            TRY(file.add_share({counterpart, share.with}));
        }
    }
    return {};
}

// ProjectFile removes rules by their directory, which would take the project's own patterns there too.
Result<> remove_denial(const std::string &path, const std::string &project, const std::string &file,
                       std::string &text) {
    policy::Variables variables = policy::unexpanded_variables();
    variables["PROJECT"] = project;
    const policy::Document document = TRY(policy::parse_yaml(text, file));
    const std::vector<policy::Entries> denials =
        TRY(entries_by_item(policy::Field(document, variables)["filesystem_policy"], policy::Kind::deny));
    const auto is_match = [&](const policy::Entries &item) { return item.size() == 1 && item.front().path == path; };
    if (const auto found = std::ranges::find_if(denials, is_match); found != denials.end()) {
        text = TRY(policy::without_item(text, {"filesystem_policy", "deny"}, found - denials.begin()));
    }
    return {};
}

// `files` holds the file that is edited.
using ProjectEdit =
    std::function<Result<>(const site::Site &site, config::ProjectFile &file, policy::ConfigFiles &files)>;

// Edits the file of each of the plan's projects, after making those that are missing.
Result<> edit_projects(const Plan &plan, policy::ConfigFiles &files, const ProjectEdit &edit) {
    const policy::Config config = TRY(config::parse_config(files));
    const site::Site site = TRY(site::resolve_site(config));
    for (const auto &[name, size] : plan.sizes()) {
        // Finding a project parses every file before its own, so a new one is given a folder with no other.
        const bool is_new = !config.projects.contains(name);
        policy::ConfigFiles own{files.directory};
        if (is_new) {
            own.texts[config::unused_name(files, name)] = fmt::format("version: 1\nname: {}\n", yaml_scalar(name));
        }
        config::ProjectFile file =
            TRY(is_new ? config::ProjectFile::open(own, name) : config::ProjectFile::open(files, config, name));
        TRY(edit(site, file, is_new ? own : files));
        files.texts.merge(own.texts);
    }
    return {};
}

// A session that was no root had no rights to keep.
void compare_rights(const Plan &plan, const site::Site &site, const Project &project,
                    std::vector<std::string> &problems) {
    const policy::RuleSet rules = policy::compile_rules(site.entries_of(project));
    const std::string copies = plan.sessions_of(project.name);
    std::set<std::string> old_paths;
    for (const auto &[path, rule] : rules) {
        if (!policy::is_pattern(path)) {
            old_paths.insert(is_within(path, copies) ? rebased(path, copies, plan.source()) : path);
        }
    }
    for (const std::string &path : old_paths) {
        const auto *session = session_at(plan, path, plan.source());
        if (session == nullptr || session->second != project.name || nearest(site.owners.roots(), path) == nullptr) {
            continue;
        }
        const std::string copy = rebased(path, plan.source(), copies);
        if (const unsigned had = rights_with_patterns(rules, path), has = rights_with_patterns(rules, copy);
            had != has) {
            problems.push_back(fmt::format("{}: its rights differ: {}, where the source has {}", quote(copy),
                                           policy::describe_rights(has), policy::describe_rights(had)));
        }
    }
}

} // namespace

Result<> claim_roots(const Plan &plan, policy::ConfigFiles &files) {
    return edit_projects(plan, files, [&](const auto &site, config::ProjectFile &file, auto & /*own*/) -> Result<> {
        if (!TRY(add_root_and_rules(plan, site, file))) {
            return {};
        }
        return file.add_rule(policy::Kind::deny, unfinished_copies(plan, file.project().name));
    });
}

Result<> add_projects(const Plan &plan, policy::ConfigFiles &files) {
    return edit_projects(plan, files,
                         [&](const auto &site, auto &file, auto & /*own*/) { return add_project(plan, site, file); });
}

Result<> finish_projects(const Plan &plan, policy::ConfigFiles &files) {
    return edit_projects(plan, files, [&](const auto &site, config::ProjectFile &file, auto &own) -> Result<> {
        TRY(add_project(plan, site, file));
        const std::string &name = file.project().name;
        return remove_denial(unfinished_copies(plan, name), name, own.path_of(file.name()), own.texts.at(file.name()));
    });
}

Result<std::vector<std::string>> compare_projects(const Plan &plan, const policy::ConfigFiles &files) {
    std::vector<std::string> problems;
    if (policy::ConfigFiles whole = files; !finish_projects(plan, whole) || whole != files) {
        problems.push_back(quote(files.directory) +
                           ": a project lacks its new root, its view, or a rule for its copies; run `migrate` again");
    }
    const policy::Config config = TRY(config::parse_config(files));
    const site::Site site = TRY(site::resolve_site(config));
    for (const auto &[name, size] : plan.sizes()) {
        if (const auto project = config.find(name)) {
            compare_rights(plan, site, **project, problems);
        }
    }
    return problems;
}

Result<std::vector<std::string>> stranded_rules(const Plan &plan, const policy::ConfigFiles &files) {
    const policy::Config config = TRY(config::parse_config(files));
    const site::Site site = TRY(site::resolve_site(config));
    std::vector<std::string> stranded;
    for (const auto &[name, project] : config.projects) {
        for (const policy::Entry &rule : project.filesystem.entries) {
            const std::string path = site.resolutions.of(rule.path).path;
            if (const auto *session = session_at(plan, policy::place_of(path), plan.source());
                session != nullptr && session->second != name) {
                stranded.push_back(fmt::format(
                    "{}: the rule on {} cannot follow that session to project {}, which could share it instead",
                    rule.origin, quote(policy::spelled(rule.path)), session->second));
            }
        }
    }
    return stranded;
}

} // namespace bulkhead::migrate
