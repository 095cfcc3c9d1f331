#include "policy/format/change.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

using Names = std::set<std::string>;

Result<> parse_files(const Config &whole, const Edits &edits, Change &change) {
    std::vector<std::string> files = edits.removed;
    for (const auto &[file, text] : edits.written.texts) {
        files.push_back(file);
    }
    for (const std::string &file : files) {
        if (file == "agent.yaml" || whole.templates.contains(file)) {
            return bears_on_more("every project");
        }
        if (const Project *project = whole.project_in(file)) {
            TRY(change.before.add(*project));
        }
        if (const auto hidden = whole.hidden.find(file); hidden != whole.hidden.end()) {
            change.before.hidden.insert(*hidden);
        }
    }
    for (const auto &[file, text] : edits.written.texts) {
        const Document document = TRY(parse_yaml(text, edits.written.path_of(file)));
        if (TRY(discover_directory(document))) {
            return bears_on_more("a new template");
        }
        TRY(add_file(change.after, document, file, text));
    }
    return {};
}

// The projects that the change may make, replace or delete.
Result<Names> names_in(const Config &whole, const Edits &edits, const Change &change) {
    Names names;
    for (const Config *config : {&change.before, &change.after}) {
        for (const auto &[name, project] : config->projects) {
            names.insert(name);
        }
    }
    for (const auto &[directory, now] : edits.listed) {
        const auto known = whole.discovered.find(directory);
        if (known == whole.discovered.end() || known->second.error != 0 || now.error != 0) {
            return bears_on_more("a directory that cannot be listed");
        }
        if (known->second.links != now.links || known->second.untrusted_links != now.untrusted_links) {
            return bears_on_more("a symlink in a template's directory");
        }
        std::ranges::set_symmetric_difference(known->second.names, now.names, std::inserter(names, names.end()));
    }
    return names;
}

Result<> add_instances_named(const Names &names, const Config &whole, const Edits &edits, Config &config) {
    for (const auto &[file, each] : whole.templates) {
        const Discovered &discovered = edits.listed.contains(each.directory) ? edits.listed : whole.discovered;
        for (const std::string &name : names) {
            if (std::ranges::binary_search(discovered.at(each.directory).names, name)) {
                TRY(add_instance(config, TRY(parse_yaml(each.text, each.path)), file, name));
            }
        }
    }
    return {};
}

} // namespace

Change Change::of_nothing(const Config &whole) {
    const Config none{.settings = whole.settings, .templates = whole.templates};
    return {none, none};
}

bool Change::take_in(const Config &whole, const std::string &project) {
    const auto found = whole.projects.find(project);
    return found != whole.projects.end() && before.add(found->second) && after.add(found->second);
}

bool Change::take_in_hidden(const Config &whole, const std::string &file) {
    const auto found = whole.hidden.find(file);
    return found != whole.hidden.end() && before.hidden.insert(*found).second && after.hidden.insert(*found).second;
}

Result<Change> parse_change(const Config &whole, const Edits &edits) {
    Change change = Change::of_nothing(whole);
    TRY(parse_files(whole, edits, change));
    Names names;
    for (const std::string &name : TRY(names_in(whole, edits, change))) {
        if (whole.has_link_named(name)) {
            return bears_on_more("a symlink in a template's directory");
        }
        const auto found = whole.projects.find(name);
        if (found != whole.projects.end() && !change.before.projects.contains(name)) {
            if (whole.is_instance(found->second)) {
                TRY(change.before.add(found->second));
            } else if (change.after.projects.contains(name)) {
                return bears_on_more("another file of the same project");
            } else {
                continue; // its own file overrides the instance
            }
        }
        names.insert(name);
    }
    TRY(add_instances_named(names, whole, edits, change.after));
    change.after.discovered = edits.listed;
    if (whole.projects.size() + change.after.projects.size() - change.before.projects.size() > BH_MAX_PROJECTS) {
        return bears_on_more("the limit on projects");
    }
    return change;
}

} // namespace bulkhead::policy
