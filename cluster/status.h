// A project's status, from what each node says of all projects at once. It is pure.
#pragma once

#include "cluster/objects.h"

namespace bulkhead::cluster {

// The status of a BulkheadNode.
struct NodeReport {
    uint64_t version = 0; // it has taken or refused every BulkheadAcceptedProject up to this one
    std::string problem;  // which concerns all projects
    std::map<std::string, std::string> refused, notes; // by project

    bool operator==(const NodeReport &) const = default;

    static NodeReport in(const Json &object);
    [[nodiscard]] Json status() const;
};

class Nodes {
  public:
    // The agent's pods, and the BulkheadNodes, which have their names.
    Nodes(const std::map<std::string, Json> &pods, const std::map<std::string, Json> &reports);

    // `version` is that of its BulkheadAcceptedProject. A condition that keeps its status keeps its time.
    [[nodiscard]] Json status_of(const Json &project, const std::string &refusal, uint64_t version) const;

  private:
    struct Remark {
        std::string node, text;
        uint64_t version = 0;
    };
    using Remarks = std::vector<Remark>;

    size_t count_ = 0;
    Remarks failing_, working_; // the second by version
    std::map<std::string, Remarks> refusals_, notes_;
};

const Json &condition_in(const Json &status, const char *type);

} // namespace bulkhead::cluster
