// Questions over every node. It is an interface so that the commands need not link libpq.
#pragma once

#include "denials/access.h"

namespace bulkhead::fleet {

struct NodeStatus {
    std::string node;
    std::string state; // enforcing, not_enforcing, agent_silent or silent
    denials::Time last_contact;
    int64_t projects = 0, backlog = 0, lost = 0;
    std::string version, configuration, problems;
};

class Reader {
  public:
    virtual ~Reader() = default;

    // Visits the matches by time. A later call visits only those that have arrived since the last.
    virtual Result<> read(const denials::Filter &filter, const std::function<void(denials::Denial)> &visit) = 0;
    virtual Result<denials::Gaps> read_accesses(const denials::AccessFilter &filter,
                                                const std::function<void(denials::Access)> &visit) = 0;
    virtual Result<std::vector<NodeStatus>> nodes() const = 0;
};

} // namespace bulkhead::fleet
