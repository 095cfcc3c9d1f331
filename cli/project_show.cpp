#include "cli/project_show.h"

#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "config/history.h"
#include "denials/denial.h"
#include "policy/decision/patterns.h"

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

struct ShowOptions {
    Folders folders;
    std::string project;
    bool json = false;
};

Json summary(const policy::Project &project) {
    Json roots = Json::array();
    for (const policy::Entry &root : project.roots) {
        roots.push_back(root.path);
    }
    return {{"name", project.name}, {"mode", mode_name(project.mode)}, {"roots", roots}, {"origin", project.origin}};
}

int project_list(const ShowOptions &options) {
    const auto config = config::load_config(options.folders.config());
    if (!config) {
        return report(config.error(), bad_input);
    }
    Json list = Json::array();
    Rows rows = {{"NAME", "MODE", "ROOTS", "DEFINED AT"}};
    for (const auto &[name, project] : config->projects) {
        list.push_back(summary(project));
        rows.push_back({name, list.back()["mode"], std::to_string(project.roots.size()), project.origin});
    }
    options.json ? print_json(list) : print_table(rows);
    return success;
}

// These lists keep no line numbers, so their values are told apart by the template's own instance.
void add_lists(const policy::Project &project, const policy::Template *followed, Json &object, Rows &rows) {
    const policy::Project inherited = followed != nullptr
                                          ? parse_project(followed->document, project.name).value_or(policy::Project())
                                          : policy::Project();
    const auto lists_of = [](const policy::Project &of) {
        std::vector<std::string> pods;
        std::ranges::transform(of.match.kubernetes, std::back_inserter(pods), &policy::PodSelector::name_space);
        return std::vector<std::pair<const char *, std::vector<std::string>>>{
            {"users", of.users},
            {"groups", of.groups},
            {"cgroups", of.match.cgroups},
            {"slurm_accounts", of.match.slurm_accounts},
            {"namespaces", pods},
            {"include", of.filesystem.presets},
            {"object_prefixes", of.object_prefixes}};
    };
    const auto of_template = lists_of(inherited);
    size_t index = 0;
    for (const auto &[key, values] : lists_of(project)) {
        object[key] = values;
        std::map<std::string, std::vector<std::string>> by_file;
        for (const std::string &value : values) {
            const std::string &origin =
                std::ranges::count(of_template[index].second, value) != 0 ? inherited.origin : project.origin;
            by_file[origin.substr(0, origin.rfind(':'))].push_back(value);
        }
        for (const auto &[file, own] : by_file) {
            rows.push_back({key, quote(joined(own, " ")), file});
        }
        index++;
    }
}

void add_shares(const policy::Config &config, const policy::Project &project, Json &object, Rows &rows) {
    object["shares"] = Json::array();
    object["received_shares"] = Json::array();
    for (const policy::Share &share : project.shares) {
        object["shares"].push_back({{"path", share.path}, {"with", share.with}});
        rows.push_back(
            {"share", fmt::format("{} with {}", quote(share.path), joined(share.with, ", ")), share.origin.text()});
    }
    for (const policy::PortShare &share : project.network.shares) {
        object["shares"].push_back({{"port", share.port}, {"with", share.with}});
        rows.push_back(
            {"share", fmt::format("port {} with {}", share.port, joined(share.with, ", ")), share.origin.text()});
    }
    for (const auto &[name, owner] : config.projects) {
        for (const policy::Share &share : owner.shares) {
            const auto is_reader = [&](const std::string &reader) {
                return reader == project.name || reader == policy::every_project;
            };
            if (name != project.name && std::ranges::any_of(share.with, is_reader)) {
                object["received_shares"].push_back(
                    {{"path", share.path}, {"from", name}, {"origin", share.origin.text()}});
                rows.push_back({"receives", fmt::format("{} from {}", quote(share.path), name), share.origin.text()});
            }
        }
    }
}

void add_addresses(const policy::ProjectNetwork &network, Json &object, Rows &rows) {
    object["network"] = {{"allow", network.allow ? Json::array() : Json()}};
    for (const policy::AllowedAddress &allowed : network.allow.value_or(std::vector<policy::AllowedAddress>())) {
        object["network"]["allow"].push_back(allowed.text());
        rows.push_back({"connect", allowed.text(), allowed.origin.text()});
    }
    if (network.allow && network.allow->empty()) {
        rows.push_back({"connect", "nowhere", network.origin.text()});
    }
}

const char *for_whom(const policy::Entry &rule) {
    if (rule.path.find("${JOB_ID}") != std::string::npos) {
        return "Slurm jobs";
    }
    return policy::has_job_variable(rule.path) ? "Slurm jobs and sandboxes" : "";
}

void add_rules(const policy::Project &project, Json &object, Rows &rows) {
    object["view"] = Json::array();
    object["rules"] = Json::array();
    for (const policy::View &view : project.views) {
        object["view"].push_back({{"source", view.source}, {"target", view.target}});
        rows.push_back({"view", fmt::format("{} at {}", quote(view.source), quote(view.target)), view.origin});
    }
    for (const policy::Entry &entry : project.written_filesystem().entries) {
        const std::string rights(policy::kind_keys.at(static_cast<size_t>(entry.kind)));
        const std::string path = policy::as_in_file(policy::spelled(entry.path));
        const std::string only_for = for_whom(entry);
        object["rules"].push_back(
            {{"path", path}, {"rights", rights}, {"origin", entry.origin.text()}, {"only_for", or_null(only_for)}});
        rows.push_back({rights, quote(path) + (only_for.empty() ? "" : fmt::format(" (only for {})", only_for)),
                        entry.origin.text()});
    }
}

int project_show(const ShowOptions &options) {
    const auto config = config::load_config(options.folders.config());
    if (!config) {
        return report(config.error(), bad_input);
    }
    const auto found = policy::find_project_with_hint(*config, options.project);
    if (!found) {
        return report(found.error(), failure);
    }
    const policy::Project &project = **found;
    const policy::Template *followed = config->template_of(project);
    const std::string mode_origin = project.mode_origin.text();
    Json object = summary(project);
    object["template"] = or_null(followed != nullptr ? followed->directory : "");
    object["mode_origin"] = or_null(mode_origin);
    Rows rows = {{"name", project.name, project.origin},
                 {"mode", object["mode"], mode_origin.empty() ? "the default" : mode_origin}};
    if (followed != nullptr) {
        rows.push_back({"template", quote(followed->directory), quote(followed->path)});
    }
    for (const policy::Entry &root : project.roots) {
        rows.push_back({"root", quote(root.path), root.origin.text()});
    }
    add_lists(project, followed, object, rows);
    add_shares(*config, project, object, rows);
    object["record"] = Json::array();
    for (const policy::Entry &entry : project.recorded) {
        object["record"].push_back(entry.path);
        rows.push_back({"record", quote(entry.path), entry.origin.text()});
    }
    add_rules(project, object, rows);
    add_addresses(project.network, object, rows);
    options.json ? print_json(object) : print_table(rows);
    return success;
}

int project_history(const ShowOptions &options) {
    const auto history = config::read_history(options.folders.config());
    if (!history) {
        return report(history.error(), failure);
    }
    std::set<uint64_t> undone;
    std::ranges::transform(*history, std::inserter(undone, undone.end()), &config::Record::undoes);
    Json list = Json::array();
    Rows rows = {{"ID", "TIME", "USER", "FILES", "COMMAND"}};
    for (const config::Record &record : *history) {
        const denials::Time time(std::chrono::microseconds(record.time / 1000));
        std::vector<std::string> files;
        std::ranges::transform(record.files, std::back_inserter(files), &config::Record::File::name);
        list.push_back({{"id", record.serial},
                        {"time", denials::format_time(time)},
                        {"user", record.user},
                        {"command", record.command},
                        {"files", files},
                        {"undoes", record.undoes != 0 ? Json(record.undoes) : Json()},
                        {"is_undone", undone.contains(record.serial)}});
        rows.push_back({std::to_string(record.serial), denials::format_local_time(time), cell(record.user),
                        files.size() == 1 ? quote(files.front().substr(files.front().find('/') + 1))
                                          : fmt::format("{} files", files.size()),
                        quote(record.command) + (record.undoes != 0 ? fmt::format(" (of {})", record.undoes) : "") +
                            (undone.contains(record.serial) ? " (undone)" : "")});
    }
    options.json ? print_json(list) : print_table(rows);
    return success;
}

} // namespace

void add_project_queries(Command &group) {
    const auto add = [&](const char *name, int (*action)(const ShowOptions &), const char *help) {
        auto [command, options] = group.add(name, action, help);
        command.json(options.json);
        options.folders.add_config_option(command);
        return std::pair<Command, ShowOptions &>(command, options);
    };
    add("list", project_list, "List the projects");
    auto [show, options] = add("show", project_show, "Print what holds for a project, and where each line comes from");
    show.text("project", options.project, "NAME", "The project")->required();
    add("history", project_history, "List who changed what, and when");
}

} // namespace bulkhead::cli
