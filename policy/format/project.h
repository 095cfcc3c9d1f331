// The project format.
#pragma once

#include "policy/decision/neighbours.h"
#include "policy/format/sandbox_policy.h"

namespace bulkhead::policy {

inline constexpr size_t max_views = 1024, max_recorded = 4096;

struct PodSelector {
    std::string name_space;
    std::map<std::string, std::string> labels;
};

struct Selectors {
    std::vector<std::string> cgroups;
    std::vector<std::string> slurm_accounts;
    std::vector<PodSelector> kubernetes;
};

// A part of a root that its project lets others read.
struct Share {
    std::string path;
    std::vector<std::string> with;
    Origin origin;
};

struct Project {
    std::string name;
    std::string origin;
    std::string custom_file; // empty for projects/NAME.yaml. An instance has its template's file
    std::string follows;     // the directory of the template that its file adds to, or empty
    size_t digest = 0;       // of its file; 0 for an instance
    Entries roots;
    std::vector<std::string> users, groups;
    Selectors match;
    Mode mode = Mode::enforce;
    Origin mode_origin; // empty for the default
    Filesystem filesystem;
    Entries job_entries; // those of its rules that name ${USER}, ${HOME} or ${JOB_ID}, unexpanded
    std::vector<View> views;
    std::vector<Share> shares;
    Entries recorded; // `record`: the allowed accesses beneath these are recorded. Their kind means nothing
    ProjectNetwork network;
    std::vector<std::string> object_prefixes;
    std::vector<std::string> contested_prefixes; // the parts of those that another project claims too

    // Its rules, its presets, and each root as read_write unless a rule names that path.
    [[nodiscard]] Entries entries() const;
    [[nodiscard]] Filesystem written_filesystem() const; // with `job_entries`
};

// Whether a document is meant as a project rather than as a sandbox policy.
bool is_project(const Document &document);
bool is_valid_name(std::string_view name);

// The directory whose children are a template's instances; none if the file has a `name`.
Result<std::optional<std::string>> discover_directory(const Document &document);

// The globs for the children of its directory that a template leaves out.
Result<std::vector<std::string>> excluded_names(const Document &document);

// The directory of the template that a project's file follows; none if it stands alone.
Result<std::optional<std::string>> followed_directory(const Document &document);

// `instance` is the name to give a template. Of a file that follows one, it gives only what the file itself says.
Result<Project> parse_project(const Document &document, const std::string &instance = "");

// The template's instance of that name, less what the file lists under `without`, and then with what the file adds.
Result<Project> parse_follower(const Document &document, const Document &followed);

// Whether the path has ${USER}, ${HOME} or ${JOB_ID}.
bool has_job_variable(std::string_view path);
// A rule's path as a file has it: an entry's ${HOME} follows a slash, so that the path is absolute.
std::string as_in_file(std::string path);

Result<std::vector<std::string>> parse_cgroup_patterns(const Field &list);
Result<Selectors> parse_selectors(const Field &section);

} // namespace bulkhead::policy
