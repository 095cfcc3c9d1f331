// A config folder: agent.yaml and projects/, checked against each other.
#pragma once

#include "policy/decision/entry.h"
#include "policy/decision/owners.h"
#include "policy/format/settings.h"
#include "policy/format/yaml.h"

#include <set>

namespace bulkhead::policy {

// A file in projects/ that lists hidden roots: those that were removed, and that no project has taken.
struct HiddenRoots {
    Entries roots;
    size_t digest = 0; // of their file
};

bool lists_hidden_roots(const Document &document);
Result<Entries> parse_hidden_roots(const Document &document);
std::string hidden_roots_text(const std::vector<std::string> &paths);

// The file in which the `project` commands list the roots that were removed from this project.
std::string usual_hidden_file_of(std::string_view project);

// The bytes of a config folder, so that they can be kept, or changed and checked before they are written.
struct ConfigFiles {
    std::string directory;
    std::map<std::string, std::string> texts; // by name: agent.yaml, projects/p.yaml
    std::vector<std::string> warnings;
    bool has_projects_directory = false;
    std::optional<std::vector<std::string>> only_instances; // to include, if `texts` is a subset of the folder

    bool operator==(const ConfigFiles &) const = default;
    [[nodiscard]] std::string path_of(const std::string &name) const;
};

std::string usual_file_of(std::string_view project); // projects/NAME.yaml

// A folder's digest is the sum of its files' digests, so a change rehashes only the changed file.
size_t digest_of_file(const std::string &name, const std::string &text);

// What a template's directory holds.
struct Instances {
    std::vector<std::string> names;
    int error = 0;                            // why it could not be listed
    bool is_remembered = false;               // the names are then those of an earlier listing
    std::vector<std::string> links;           // those of the names that are symlinks
    std::vector<std::string> untrusted_links; // symlinks that are no instances, because of who made them

    bool operator==(const Instances &) const = default;
    [[nodiscard]] bool is_known() const { return error == 0 || error == ENOENT || is_remembered; }
};
using Discovered = PathMap<Instances>; // by the directory

struct Template {
    std::string path, text; // of its file
    std::string directory;
    Document document;
    std::vector<std::string> excluded;

    // Why that child of its directory is no project, or empty.
    [[nodiscard]] std::string_view why_skipped(const std::string &name) const;
};

struct Config {
    Settings settings; // `partitioned` includes the directories of templates
    std::map<std::string, Project, std::less<>> projects;
    std::vector<std::string> warnings;
    std::vector<std::string> flaws; // see Site
    Discovered discovered;
    std::map<std::string, Template> templates; // by the file's name
    std::map<std::string, HiddenRoots> hidden; // by the file's name
    PathMap<bool> links; // the symlinks in the templates' directories, and whether each is trusted
    // These two are indexes, which add() and remove() keep.
    std::map<std::string, std::string> custom_files;          // from a custom_file to its project, except for templates
    std::set<std::pair<std::string, std::string>> match_keys; // each key of membership.h, with its project

    Result<const Project *> find(std::string_view name) const;
    Result<> add(Project project);
    void remove(const std::string &name);

    [[nodiscard]] std::string file_of(const std::string &project) const;    // for a new project, the usual name
    [[nodiscard]] const Project *project_in(const std::string &file) const; // null for a template, or if there is none
    [[nodiscard]] bool is_instance(const Project &project) const { return templates.contains(project.custom_file); }
    // The template with that directory, as (file, template), or null.
    [[nodiscard]] const std::pair<const std::string, Template> *template_at(std::string_view directory) const;
    // The one that the project comes from or follows, or null.
    [[nodiscard]] const Template *template_of(const Project &project) const;
    // The one whose instance the project's own file replaces, so that it gets none of the template's changes.
    [[nodiscard]] const Template *template_replaced_by(const Project &project) const;
    [[nodiscard]] bool has_link_named(const std::string &project) const;
    [[nodiscard]] std::string hidden_file_at(const Origin &origin) const; // empty unless the origin is in `hidden`
};

using ListInstances = std::function<Instances(const std::string &directory)>;

Result<Config> parse_config(const ConfigFiles &files, const ListInstances &list);

// The steps of parse_config(), which a delta uses too. `name` is the file's.
Result<> add_file(Config &config, const Document &document, const std::string &name, const std::string &text);
Result<> add_instance(Config &config, const std::string &file, const std::string &instance);
// Checks the projects against each other. `others` has the projects that are left out of `config`.
Result<> check_projects(Config &config, const Config &others = {});

// A line for each cause for which children of a template's directory are no projects.
std::vector<std::string> describe_skipped(const Config &config);

// Who owns what, by the paths as they are written.
Result<Owners> declared_owners(const Config &config);

// A "did you mean" suffix. It reveals a project's name, so show it only to users who can read the config folder.
std::string project_hint(const Config &config, std::string_view name);

// As Config::find, with that hint.
Result<const Project *> find_project_with_hint(const Config &config, std::string_view name);

} // namespace bulkhead::policy
