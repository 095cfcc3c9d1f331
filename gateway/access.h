// What one caller may open, by the one decision.
#pragma once

#include "gateway/caller.h"
#include "gateway/config_cache.h"
#include "gateway/opened.h"
#include "policy/decision/decide.h"

namespace bulkhead::gateway {

class Access {
  public:
    // Refuses a project that the caller may not name. `root` has no symlinks.
    static Checked<Access> grant(std::string root, LoadedConfig loaded, const std::string &project, Caller caller);

    // Where a requested path leads, if the caller may do that there. `to_browse` is as `is_directory` below.
    [[nodiscard]] Checked<std::string> place_of(const std::string &path, policy::Action action, bool to_browse = false,
                                                bool through_view = true) const;
    [[nodiscard]] Checked<void> check_object(const std::string &url) const;

    // Whether it may be in an answer. A directory that cannot be read itself may, as the path to something that can.
    [[nodiscard]] Checked<void> check_visible(const std::string &place, bool is_directory) const;
    [[nodiscard]] bool has_readable_beneath(const std::string &directory) const;
    [[nodiscard]] bool sees_all_in(const std::string &directory) const; // where it is false, ask about each name

    // These apply the caller's Unix rights, and leave the decision to the functions above.
    [[nodiscard]] Checked<Opened> find(const std::string &place) const; // with O_PATH
    [[nodiscard]] Checked<Opened> open(const std::string &place) const;
    [[nodiscard]] Checked<Opened> open_child(const Opened &directory, const std::string &name) const;

    [[nodiscard]] const std::string &root() const { return root_; }
    [[nodiscard]] const std::string &project() const { return project_->name; }
    [[nodiscard]] const LoadedConfig &loaded() const { return loaded_; }
    [[nodiscard]] const Caller &caller() const { return caller_; }

  private:
    Access(std::string root, LoadedConfig loaded, const policy::Project &project, Caller caller, bool is_backend);

    [[nodiscard]] policy::Verdict verdict(const std::string &place, policy::Action action) const;
    [[nodiscard]] Checked<void> check(const std::string &place, policy::Action action) const;
    [[nodiscard]] Checked<void> check_link(const std::string &link) const;
    [[nodiscard]] Checked<Opened> find_beneath(const Opened &top, const std::string &place) const;
    [[nodiscard]] const LocalUser *user() const; // whose Unix rights limit the answer, or null
    [[nodiscard]] tl::unexpected<Refusal> mismatch(const std::string &owner) const;

    std::string root_;
    LoadedConfig loaded_;
    const policy::Project *project_;
    Caller caller_;
    bool is_backend_; // it may name any project, and so may learn whose a path is
    std::shared_ptr<const policy::Subject> subject_;
};

} // namespace bulkhead::gateway
