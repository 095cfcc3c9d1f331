// Changes to a config folder's project files. Comments and layout stay as they were typed.
#pragma once

#include "config/files.h"

namespace bulkhead::config {

// What tells a file from every other: a project's name, or a template's directory.
Result<std::string> subject_of(const std::string &text, const std::string &file);

// Whether it is valid as a project, a template or a list of hidden roots.
bool is_config_text(const std::string &text);

// Each changes one file of `files`, and returns its name. The caller checks the folder as a whole.
Result<std::string> apply_project(ConfigFiles &files, const std::string &text, const std::string &source);
Result<std::string> delete_project(ConfigFiles &files, const std::string &project);

// One project's file. Each edit is made in its text, which must then say just what the edit meant.
class ProjectFile {
  public:
    // An instance of a template gets a file of its own, which overrides it.
    static Result<ProjectFile> open(ConfigFiles &files, const std::string &project);

    [[nodiscard]] const std::string &name() const { return name_; }
    [[nodiscard]] const Project &project() const { return project_; }

    // Each does nothing where the file says so already.
    Result<> add_root(const std::string &path);
    Result<> add_prefix(const std::string &prefix);
    Result<> add_rule(Kind kind, const std::string &path);
    Result<> add_view(const View &view);
    Result<> add_share(const Share &share);
    Result<> set_mode(Mode mode);

    // Each removes those whose path passes the test. A view's is its source.
    using Test = std::function<bool(std::string_view path)>;
    Result<> remove_roots(const Test &test);
    Result<> remove_rules(const Test &test);
    Result<> remove_views(const Test &test);
    Result<> remove_shares(const Test &test);

  private:
    ProjectFile(ConfigFiles &files, std::string name, Project project)
        : files_(&files), name_(std::move(name)), project_(std::move(project)) {}

    [[nodiscard]] std::string &text() const { return files_->texts.at(name_); }
    // `project_` has been changed as the new text should have it.
    Result<> commit(std::string_view key, const Result<std::string> &edited);
    template <typename T>
    Result<> remove_from(std::vector<T> &list, std::string T::*path, std::string_view key, const Test &test);

    ConfigFiles *files_;
    std::string name_;
    Project project_;
};

Result<std::string> add_root(ConfigFiles &files, const std::string &project, const std::string &path);
// With the shares, rules and views in it, since it is about to be hidden.
Result<std::string> remove_root(ConfigFiles &files, const std::string &project, const std::string &path);
// The same for a root that is to be an ordinary path. Its rules and views stay, except in a partitioned directory.
Result<std::string> release_root(ConfigFiles &files, const std::string &project, const std::string &path);
// The roots, rules and views in it go along. Its shares end, since the new owner has not given them.
Result<> move_root(ConfigFiles &files, const std::string &path, const std::string &to);

std::string unused_name(const ConfigFiles &files, const std::string &stem);

// The folder as if it held only the file that bears the project's name, which must define it.
Result<ConfigFiles> read_own_file(const std::string &directory, const std::string &project);

} // namespace bulkhead::config
