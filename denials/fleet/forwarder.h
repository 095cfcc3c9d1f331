// Copies a node's store to the fleet's database. The database keeps how far that has got, in the same transaction as
// the rows, so either side can be killed at any moment.
#pragma once

#include "denials/fleet/connection.h"
#include "denials/fleet/queue.h"

#include <atomic>

namespace bulkhead::fleet {

inline constexpr auto contact_interval = std::chrono::seconds(30);

class Forwarder {
  public:
    Forwarder(const std::string &store, std::string conninfo, Notice notice)
        : queue_(store), conninfo_(std::move(conninfo)), notice_(std::move(notice)) {}

    // Sends all that waits. After an error, the next call connects again.
    Result<> catch_up();

    [[nodiscard]] std::string metrics() const; // from any thread

  private:
    Result<> connect();
    Result<bool> send_batch(); // whether it was the last
    Result<int64_t> add(const denials::Batch &batch) const;
    void note_backlog(const denials::Batch &unsent);

    denials::Queue queue_;
    std::string conninfo_;
    Notice notice_;

    std::optional<Connection> connection_;
    std::string node_;
    denials::Position position_;
    std::optional<denials::AgentReport> sent_report_;
    std::chrono::steady_clock::time_point next_contact_, next_expiry_;

    std::atomic<bool> is_up_ = false;
    std::atomic<uint64_t> sent_ = 0, lost_ = 0, backlog_ = 0;
    std::atomic<denials::Time> oldest_unsent_ = denials::Time();
};

} // namespace bulkhead::fleet
