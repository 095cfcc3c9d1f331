// One project's file. Each edit is made in its text, which must then say just what the edit meant. Comments and layout
// stay as they were typed.
#pragma once

#include "config/files.h"

namespace bulkhead::config {

class ProjectFile {
  public:
    // `subject` is a project, or a template's directory. An instance gets a file of its own, which follows its
    // template.
    static Result<ProjectFile> open(ConfigFiles &files, const std::string &subject);
    // The same without a search, for the files that `config` was parsed from.
    static Result<ProjectFile> open(ConfigFiles &files, const Config &config, const std::string &subject);
    // Replaces the project's file by one that follows the template and says nothing else.
    static Result<ProjectFile> follow_anew(ConfigFiles &files, const Config &config, const Template &followed,
                                           const std::string &project);

    [[nodiscard]] const std::string &name() const { return name_; }
    [[nodiscard]] const Project &project() const { return project_; }

    // Each does nothing where the file says so already.
    Result<> add_root(const std::string &path);
    Result<> add_prefix(const std::string &prefix);
    Result<> add_rule(Kind kind, const std::string &path);
    Result<> add_view(const View &view);
    Result<> add_share(const Share &share);
    Result<> add_share(const PortShare &share);
    Result<> add_recorded(const std::string &path);
    Result<> allow_address(const AllowedAddress &address); // which also limits a project that was not
    Result<> set_mode(Mode mode);
    // Adds a grant, in place of a narrower one for that path. The path may have variables.
    Result<> allow(Kind kind, const std::string &path);
    // Adds all but the mode of another definition of the project.
    Result<> add_all_of(const Project &other);

    // Records at `to` what `other` records at `from`, for files that move.
    Result<> add_recorded_of(const Project &other, const std::string &from, const std::string &to);

    // Each removes those whose path passes the test. A view's is its source.
    using Test = std::function<bool(std::string_view path)>;
    Result<> remove_roots(const Test &test);
    Result<> remove_rules(const Test &test);
    Result<> remove_views(const Test &test);
    Result<> remove_shares(const Test &test);
    Result<> remove_recorded(const Test &test);
    Result<> remove_presets(const Test &test); // of those that its template gives
    Result<> remove_rules_if(const std::function<bool(const Entry &)> &test);

  private:
    ProjectFile(ConfigFiles &files, std::string name, std::optional<Document> followed)
        : files_(&files), name_(std::move(name)), followed_(std::move(followed)) {}

    static Result<ProjectFile> read(ConfigFiles &files, std::string name, std::optional<Document> followed);
    Result<Project> parse(const std::string &text) const;
    Result<std::vector<size_t>> own_items(std::string_view key) const;
    Result<> add_network_of(const ProjectNetwork &other);
    Result<> add_workloads_of(const Project &other);

    [[nodiscard]] std::string &text() const { return files_->texts.at(name_); }
    // `project_` has been changed as the new text should have it.
    Result<> commit(std::string_view key, const Result<std::string> &edited);
    template <typename T>
    Result<> remove_from(std::vector<T> &list, std::string T::*path, std::string_view key, const Test &test);

    ConfigFiles *files_;
    std::string name_;
    std::optional<Document> followed_; // its template
    Project project_;
};

} // namespace bulkhead::config
