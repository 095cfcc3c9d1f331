// Which project a path belongs to (rule 1).
#pragma once

#include "base/path.h"
#include "policy/decision/entry.h"
#include "policy/decision/snapshots.h"

#include <optional>

namespace bulkhead::policy {

class Owners {
  public:
    // A root's project and origin. The roots of one file share all but the line, since a node may have a million.
    class Claim {
      public:
        [[nodiscard]] const std::string &project() const { return source_->project; }
        [[nodiscard]] Origin origin() const { return source_->file.at_line(line_); }

      private:
        friend Owners;
        struct Source {
            std::string project;
            Origin file;
        };

        std::shared_ptr<const Source> source_;
        int line_ = 0;
    };

    struct Root {
        std::string project; // empty for a hidden root, or a partitioned directory's child that no project lists
        Origin origin;
        std::string path;
        bool is_partitioned = false; // such a child

        [[nodiscard]] bool is_foreign_to(std::string_view other) const { return project.empty() || project != other; }
    };

    // Refuses a root that nests or coincides with another project's.
    Result<> add_root(const std::string &project, const Entry &root);
    void remove_root(const std::string &path) { roots_.erase(path); }
    void add_partition(const std::string &directory);
    // Makes it a root of no project, even inside another.
    void hide(const std::string &directory, const Origin &origin) { roots_.emplace(directory, claim_of("", origin)); }
    // Hides what no project owns at and beneath the path. Call it after the other roots and partitions are added.
    void add_hidden_root(const Entry &root);

    void set_snapshot_names(SnapshotNames names) { snapshots_ = std::move(names); }
    [[nodiscard]] const SnapshotNames &snapshot_names() const { return snapshots_; }
    [[nodiscard]] std::optional<LivePath> live_path_of(const std::string &path) const;

    [[nodiscard]] std::optional<Root> root_of(std::string_view path) const;
    // Whether the path is a root, a partitioned directory, or a directory above one.
    [[nodiscard]] bool is_protected(std::string_view path) const;

    // Refuses a rule that points into another project's root.
    Result<> check_entries(std::string_view project, const Entries &entries) const;

    [[nodiscard]] const PathMap<Claim> &roots() const { return roots_; }
    [[nodiscard]] const PathMap<bool> &partitions() const { return partitions_; }
    // The hidden roots that hold a root or a partitioned directory. They must stay passable, so they are partitions.
    [[nodiscard]] const PathMap<Origin> &hidden_parents() const { return hidden_parents_; }

  private:
    Claim claim_of(const std::string &project, const Origin &origin);

    Claim last_claim_;
    PathMap<Claim> roots_;
    PathMap<bool> partitions_;
    PathMap<Origin> hidden_parents_;
    SnapshotNames snapshots_ = usual_snapshot_names();
};

// The error for a rule that points into a root that is not its project's.
Failure points_into(const Entry &entry, const Owners::Root &root);

// One warning for each rule that spans another project's root outside any partitioned directory. Such a rule also
// reaches a deleted project's files there and, in a sandbox without the daemon, a root that is added after its start.
std::vector<std::string> find_spanning_rules(const Owners &owners, std::string_view project, const Entries &entries);

} // namespace bulkhead::policy
