// The config folder of a node or a gateway: a copy of the chart's files, and a file for each accepted project. It
// outlasts the pod, so a node keeps what it has while the API server is away.
#pragma once

#include "cluster/acceptance.h"

namespace bulkhead::cluster {

class Folder {
  public:
    // Has the folder's reader take it as it now is. An error with the code 0 is a refusal.
    using Check = std::function<Result<>()>;

    static Result<Folder> open(const std::string &directory);

    // Returns whether they differed. They are never taken back: the reader keeps its last good configuration.
    Result<bool> copy_base(const std::string &source);

    // These two say what the API server has. After a whole list, call forget_others() with its names.
    void set(const std::string &name, std::optional<Accepted> accepted);
    void forget_others(const std::set<std::string> &names);

    // Puts in force each change that `check` allows, and hides the roots of the rest.
    Result<> apply(const Check &check);
    // For a reader that has not started, and so cannot check: hides the roots of the projects that have changed.
    Result<> hide_changed_roots();

    void retry_refused();
    [[nodiscard]] bool has_changes() const { return !changed_.empty(); }
    [[nodiscard]] const std::map<std::string, std::string> &refused() const { return refused_; }

    // The resource whose file a message names, or empty.
    static std::string project_named_in(std::string_view message);

  private:
    using Texts = std::map<std::string, std::string>; // by the file's name. An empty text removes it

    [[nodiscard]] std::string text_in(const std::string &file) const;
    [[nodiscard]] Texts texts_of(const std::string &name) const;
    [[nodiscard]] Texts hiding_texts_of(const std::string &name) const;
    Result<> write(const Texts &texts, const Check &check);
    Result<> apply_some(std::span<const std::string> names, const Check &check);

    policy::ConfigFiles files_;
    std::map<std::string, Accepted> accepted_;
    std::set<std::string> changed_;
    std::map<std::string, std::string> refused_;
};

} // namespace bulkhead::cluster
