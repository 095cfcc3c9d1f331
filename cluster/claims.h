// Which projects can be in force together. It is pure, and goes by the paths as they are written: a node that finds a
// conflict behind a symlink refuses the project by itself.
#pragma once

#include "cluster/objects.h"
#include "policy/format/config.h"

namespace bulkhead::cluster {

// The project file that a BulkheadProject stands for.
Result<std::string> file_text_of(const Json &resource);
// Parses that. `base` has the templates that it may follow, and its roots must lie in `volume`.
Result<policy::Project> parse_resource(const std::string &name, const std::string &text, const policy::Config &base,
                                       const std::string &volume);

class Claims {
  public:
    // `base` has the projects that are no resources, which always hold.
    static Result<Claims> of(const policy::Config &base);

    // Takes the place of the resource or the template's instance of that name. After an error nothing has changed.
    Result<> put(policy::Project project);
    void withdraw(const std::string &name); // if it is a resource
    void hide(const std::string &root) { hidden_.emplace(root, true); }

    // For each namespace, each selector that has labels, with its project. An exemption's project is empty.
    [[nodiscard]] Json selectors() const;

  private:
    struct Holder {
        policy::Project project;
        bool is_file = false, is_resource = false;
    };
    using Names = std::set<std::string>;

    void add(Holder holder);
    std::optional<Holder> remove(const std::string &name);
    Result<> check_paths(const policy::Project &project) const;
    Result<> check_selectors(const policy::Project &project) const;

    std::map<std::string, Holder> holders_;
    PathMap<std::string> roots_;
    PathMap<Names> places_; // that rules and views name
    PathMap<bool> hidden_;  // with the partitioned directories
    std::map<std::string, Names> by_selector_key_;
    std::vector<policy::PodSelector> exempt_;
};

std::vector<std::string> roots_of(const policy::Project &project);

} // namespace bulkhead::cluster
