#include "policy/format/delta.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

using Names = std::set<std::string>;

// False if a file concerns every project.
Result<bool> parse_files(const Config &whole, const FileDelta &files, ConfigDelta &delta) {
    std::vector<std::string> changed = files.removed;
    for (const auto &[file, text] : files.written.texts) {
        changed.push_back(file);
    }
    for (const std::string &file : changed) {
        if (file == "agent.yaml" || whole.templates.contains(file)) {
            return false;
        }
        if (const Project *project = whole.project_in(file)) {
            TRY(delta.before.add(*project));
        }
        if (const auto hidden = whole.hidden.find(file); hidden != whole.hidden.end()) {
            delta.before.hidden.insert(*hidden);
        }
    }
    for (const auto &[file, text] : files.written.texts) {
        const Document document = TRY(parse_yaml(text, files.written.path_of(file)));
        if (TRY(discover_directory(document))) {
            return false;
        }
        TRY(add_file(delta.after, document, file, text));
    }
    return true;
}

// The projects that the change may make, replace or delete. None if a template's directory cannot be listed, or its
// symlinks have changed.
std::optional<Names> names_in(const Config &whole, const FileDelta &files, const ConfigDelta &delta) {
    Names names;
    for (const Config *config : {&delta.before, &delta.after}) {
        for (const auto &[name, project] : config->projects) {
            names.insert(name);
        }
    }
    for (const auto &[directory, now] : files.listed) {
        const auto known = whole.discovered.find(directory);
        if (known == whole.discovered.end() || known->second.error != 0 || now.error != 0 ||
            known->second.links != now.links || known->second.untrusted_links != now.untrusted_links) {
            return std::nullopt;
        }
        std::ranges::set_symmetric_difference(known->second.names, now.names, std::inserter(names, names.end()));
    }
    return names;
}

Result<> add_instances_named(const Names &names, const Config &whole, const FileDelta &files, Config &config) {
    for (const auto &[file, each] : whole.templates) {
        const Discovered &discovered = files.listed.contains(each.directory) ? files.listed : whole.discovered;
        for (const std::string &name : names) {
            if (std::ranges::binary_search(discovered.at(each.directory).names, name)) {
                TRY(add_instance(config, file, name));
            }
        }
    }
    return {};
}

} // namespace

ConfigDelta ConfigDelta::of_nothing(const Config &whole) {
    const Config none{.settings = whole.settings, .templates = whole.templates};
    return {none, none};
}

bool ConfigDelta::include(const Config &whole, const std::string &project) {
    const auto found = whole.projects.find(project);
    return found != whole.projects.end() && before.add(found->second) && after.add(found->second);
}

bool ConfigDelta::include_hidden(const Config &whole, const std::string &file) {
    const auto found = whole.hidden.find(file);
    return found != whole.hidden.end() && before.hidden.insert(*found).second && after.hidden.insert(*found).second;
}

Result<std::optional<ConfigDelta>> parse_delta(const Config &whole, const FileDelta &files) {
    ConfigDelta delta = ConfigDelta::of_nothing(whole);
    const auto touched = TRY(parse_files(whole, files, delta)) ? names_in(whole, files, delta) : std::nullopt;
    if (!touched) {
        return std::nullopt;
    }
    Names names;
    for (const std::string &name : *touched) {
        if (whole.has_link_named(name)) {
            return std::nullopt;
        }
        const auto found = whole.projects.find(name);
        if (found != whole.projects.end() && !delta.before.projects.contains(name)) {
            if (whole.is_instance(found->second)) {
                TRY(delta.before.add(found->second));
            } else if (delta.after.projects.contains(name)) {
                return std::nullopt; // another file defines it too
            } else {
                continue; // its own file overrides the instance
            }
        }
        names.insert(name);
    }
    TRY(add_instances_named(names, whole, files, delta.after));
    delta.after.discovered = files.listed;
    if (whole.projects.size() + delta.after.projects.size() - delta.before.projects.size() > BH_MAX_PROJECTS) {
        return std::nullopt;
    }
    return std::optional(std::move(delta));
}

} // namespace bulkhead::policy
