// What `why` and `check` say of a sandbox's network.
#pragma once

#include "policy/decision/inquiry.h"
#include "sandbox/plan/plan.h"

namespace bulkhead::cli {

struct NetworkQuestion {
    std::string destination, program, request; // as the user typed them. The last two may be empty
};

// Whether the text is HOST:PORT, and not the path of a socket.
bool names_host(std::string_view text);

// It looks no name up, so it judges an address only where one is given.
Result<policy::Explanation> explain_connection(const sandbox::Plan &plan, const NetworkQuestion &question);

// What is reached, how, and by which line.
std::vector<std::array<std::string, 3>> describe_network(const policy::Network &network);

std::vector<std::array<std::string, 3>> describe_network(const policy::ProjectNetwork &network);

// The first refusal among the addresses that the host has here, or else the last answer.
using ExplainAddress = std::function<Result<policy::Explanation>(const SocketAddress &)>;
Result<policy::Explanation> explain_addresses(const policy::Destination &destination, const ExplainAddress &explain);
// By the project's network.allow alone, where no agent can be asked.
Result<policy::Explanation> explain_by_folder(const policy::Config &config, const std::string &project,
                                              const policy::Destination &destination);

} // namespace bulkhead::cli
