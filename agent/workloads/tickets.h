// A ticket tells the nodes of a job what confined its submitter. It is signed with a secret that all nodes share.
#pragma once

#include "agent/maps/maps.h"
#include "agent/maps/registry.h"

namespace bulkhead::daemon {

inline constexpr const char *ticket_key_file = "ticket.key"; // in the state directory, in place of Slurm's own key

struct Submitter {
    uid_t user = 0;
    bool keeps_project = false;                             // or else the job's account chooses one
    std::string project;                                    // empty for none
    std::string job;                                        // that it runs in
    std::optional<std::vector<maps::NumberedRule>> sandbox; // by the node's paths
    bool has_containers = false;                            // that sandbox has the preset

    [[nodiscard]] bool is_confined() const { return keeps_project || sandbox; }
};

// An error where no job could be held to all that confines the peer.
Result<Submitter> submitter_of(uid_t user, const maps::Peer &peer, const std::string &project,
                               const maps::Workload &workload);

class Tickets {
  public:
    void set_secret(std::string secret) { secret_ = std::move(secret); }

    Result<std::string> sign(const Submitter &submitter) const;
    Result<Submitter> verify(std::string_view ticket) const;

  private:
    Result<std::string> signature_of(std::string_view body) const;

    std::string secret_;
};

} // namespace bulkhead::daemon
