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

} // namespace bulkhead::cli
