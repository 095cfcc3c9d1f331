// Copies a node's stores to the fleet's database. The database keeps how far that has got, in the same transaction as
// the rows, so either side can be killed at any moment.
#pragma once

#include "denials/access_store.h"
#include "denials/fleet/connection.h"
#include "denials/fleet/queue.h"

#include <atomic>
#include <filesystem>

namespace bulkhead::fleet {

inline constexpr auto contact_interval = std::chrono::seconds(30);

// Finds a row that the database refuses, which must not hold up those after it, by sending ever fewer at once.
class BatchLimit {
  public:
    [[nodiscard]] size_t rows() const { return rows_; }
    void grow() { rows_ = std::min(rows_ * 2, most); }
    bool shrink() { return std::exchange(rows_, (rows_ + 1) / 2) > 1; } // false if it is one row

  private:
    static constexpr size_t most = 2000;
    size_t rows_ = most;
};

class Forwarder {
  public:
    Forwarder(const std::string &state_directory, std::string conninfo, Notice notice)
        : denial_store_(denials::store_path(state_directory)),
          access_store_(denials::access_store_path(state_directory)), conninfo_(std::move(conninfo)),
          notice_(std::move(notice)) {}

    // Sends all that waits. After an error, the next call connects again.
    Result<> catch_up();

    [[nodiscard]] std::string metrics() const; // from any thread

  private:
    bool may_have_news();
    Result<> connect();
    Result<> begin_contact();
    // Each sends one batch, and returns whether it was the last.
    Result<bool> send_denials();
    Result<bool> send_accesses();
    Result<int64_t> add(const denials::Batch &batch, bool has_rows) const;
    Result<std::pair<int64_t, int64_t>> add(const denials::AccessBatch &batch, bool has_rows) const;
    void note_losses(int64_t lost, const std::string &refusal);
    void note_backlog();

    std::string denial_store_, access_store_, conninfo_;
    denials::Queue queue_{denial_store_};
    Notice notice_;

    std::optional<Connection> connection_;
    denials::Sender sender_;
    denials::Position position_;
    std::pair<std::string, int64_t> access_position_; // a store, and its last id that was sent
    int64_t unsent_accesses_ = 0;
    BatchLimit denial_limit_, access_limit_;
    std::optional<denials::AgentReport> sent_report_;
    std::chrono::steady_clock::time_point next_contact_, next_expiry_;
    std::filesystem::file_time_type last_look_;

    std::atomic<bool> is_up_ = false;
    std::atomic<uint64_t> sent_ = 0, lost_ = 0, backlog_ = 0;
    std::atomic<denials::Time> oldest_unsent_ = denials::Time();
};

} // namespace bulkhead::fleet
