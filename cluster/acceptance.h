// Decides which BulkheadProjects are accepted, and so what the BulkheadAcceptedProjects must say. It is pure.
#pragma once

#include "cluster/claims.h"

namespace bulkhead::cluster {

// The spec of a BulkheadAcceptedProject.
struct Accepted {
    std::string file;                // the last valid spec, as a project file. Empty once the project is deleted
    std::vector<std::string> roots;  // of that
    std::vector<std::string> hidden; // the roots that it had earlier

    bool operator==(const Accepted &) const = default;

    static Accepted in(const Json &object);
    [[nodiscard]] Json spec() const;
};

// What counts of a BulkheadProject.
struct Wanted {
    std::string created; // these texts sort by time
    Result<std::string> file;
};

class Acceptance {
  public:
    using Projects = std::map<std::string, Accepted>;

    // Of what was accepted, it withdraws each project that conflicts with `base`.
    static Result<Acceptance> start(policy::Config base, std::string volume, Projects accepted);

    // What is in force holds, and of the others the older comes first.
    void decide(const std::map<std::string, Wanted> &wanted);

    // The entries that have changed since the last call, in an order in which no two overlap at any time.
    std::vector<std::pair<std::string, Accepted>> take_changes() { return std::exchange(changes_, {}); }
    [[nodiscard]] std::string refusal_of(const std::string &name) const; // empty if its spec is accepted
    [[nodiscard]] Json selectors() const { return claims_.selectors(); }

  private:
    Result<> accept(const std::string &name, const Result<std::string> &file);
    void set(const std::string &name, Accepted next);

    policy::Config base_;
    std::string volume_;
    Claims claims_;
    Projects accepted_;
    std::map<std::string, std::string> refusals_;
    std::vector<std::pair<std::string, Accepted>> changes_;
};

} // namespace bulkhead::cluster
