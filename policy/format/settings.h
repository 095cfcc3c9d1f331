// The format of agent.yaml.
#pragma once

#include "policy/format/project.h"

#include <chrono>

namespace bulkhead::policy {

struct Retention {
    std::chrono::seconds max_age = std::chrono::days(30);
    uint64_t max_size = uint64_t{256} << 20;
};

// Per-user limits on the resources of a node. docs/agent.md explains each.
struct Quotas {
    uint64_t sandboxes = 1024;
    uint64_t components = 65536;
    uint64_t records = uint64_t{3} << 20;
    uint64_t filesystems = 1024;
    uint64_t time = 50; // percent
    uint64_t connections = 1024;
};

enum class Unmatched { guarded, refused, left_alone };
const std::vector<std::string> &unmatched_choices(); // in that order

struct Settings {
    std::string metrics_address = "127.0.0.1:9464";
    bool conceal = true;
    std::vector<std::string> partitioned;
    SnapshotNames snapshots = usual_snapshot_names();
    std::vector<std::string> guard;
    Selectors exempt;
    Unmatched unmatched_jobs = Unmatched::guarded;
    bool guards_logins = false;
    std::vector<std::string> submit_hosts_without_agent; // globs
    Retention retention, record_retention{std::chrono::days(90), uint64_t{2} << 30};
    Quotas quotas;
    std::vector<std::string> backend_users; // who may name any project to a gateway, or run one
};

Result<Settings> parse_settings(const Document &document);

} // namespace bulkhead::policy
