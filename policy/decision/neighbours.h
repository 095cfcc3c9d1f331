// The rules between the workloads of one node, and a project's limit on addresses. bpf/listeners.h, bpf/destinations.h
// and bpf/neighbours.h have the kernel's side.
#pragma once

#include "base/address.h"
#include "policy/decision/inquiry.h"

#include <span>

namespace bulkhead::policy {

inline constexpr std::string_view every_project = "*";
inline constexpr size_t max_allowed_addresses = 4096; // of a project

// An item of network.allow.
struct AllowedAddress {
    IpRange range;
    uint16_t port = 0; // 0 for all
    Origin origin;

    // ADDRESS or ADDRESS/BITS, perhaps with :PORT. An IPv6 one then stands in brackets.
    static Result<AllowedAddress> parse(std::string_view text);
    [[nodiscard]] std::string text() const;
    [[nodiscard]] bool covers(const SocketAddress &destination) const;
};

struct PortShare {
    uint16_t port = 0;
    std::vector<std::string> with;
    Origin origin;
};

struct ProjectNetwork {
    std::optional<std::vector<AllowedAddress>> allow; // none where its workloads may connect anywhere
    Origin origin;
    std::vector<PortShare> shares;
};

// Who asks.
struct Neighbour {
    std::string project; // empty for a workload of none
    Mode mode = Mode::enforce;
    std::optional<uid_t> login; // its user, if it is a guarded login
};

// A listener, a process or an IPC object.
struct Possession {
    std::string project;       // of its maker; empty if it has none
    std::optional<uid_t> user; // none for an IPC object, which no login may use
};

// `place` only names the thing in the answer. `shares` are the owner's that hold for it.
Explanation explain_use(const Neighbour &asker, const Possession &thing, const std::string &place,
                        std::span<const PortShare> shares = {});

// For an address that is not the node's own. `is_service` says that it is a name server's, Slurm's or the job's own.
Explanation explain_address(const Neighbour &asker, const ProjectNetwork &network, const SocketAddress &destination,
                            bool is_service);

std::string address_text(const SocketAddress &address); // like 10.0.0.1:80 or [::1]:80

// The remedy for a refusal by ownership whose object is no path, or else empty.
std::string neighbour_remedy(std::string_view operation, const std::string &place, const std::string &project);

} // namespace bulkhead::policy
