// Takes the relay's refusals to the sandbox's record and to the agent.
#pragma once

#include "api/protocol.h"
#include "sandbox/network/setup.h"
#include "sandbox/record.h"
#include "sandbox/relay/programs.h"

#include <condition_variable>

namespace bulkhead::relay {

// Safe from any thread.
class Reporter {
  public:
    Reporter(sandbox::Labels labels, os::Fd record, os::Fd uses);

    // Returns once it is recorded, or after a moment if the agent is slow. `method` is empty for a connection.
    void refuse(const policy::NetworkVerdict &verdict, const std::string &place, const std::string &method,
                const Program &program);
    void note_use(const policy::Destination &destination); // for `learn`
    void flush(std::chrono::milliseconds timeout);

  private:
    void send_to_agent();

    sandbox::Labels labels_;
    os::Fd uses_;
    std::mutex mutex_; // for all below
    std::condition_variable sent_;
    sandbox::Record record_;
    std::set<std::string> used_;
    std::vector<api::RelayRefusal> waiting_;
    bool is_sending_ = false;
};

} // namespace bulkhead::relay
