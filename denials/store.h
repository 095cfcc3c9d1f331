// The denials of one node, in SQLite. docs/denials.md gives the schema.
#pragma once

#include "denials/database.h"
#include "denials/filter.h"
#include "policy/format/settings.h"

#include <functional>
#include <span>
#include <unordered_map>

namespace bulkhead::denials {

std::string store_path(const std::string &state_directory);

// The agent's word on itself, which it leaves in the store for whoever forwards that.
struct AgentReport {
    bool is_enforcing = false;
    int64_t projects = 0;
    std::string version, configuration, problems;

    bool operator==(const AgentReport &) const = default;
};

inline constexpr auto report_interval = std::chrono::seconds(30);

class StoreWriter {
  public:
    static Result<StoreWriter> open(const std::string &path);

    // Stores all or none, and sets their ids. A repeat adds to the count of its first row.
    Result<> add(std::span<Denial> denials);

    Result<> report(const AgentReport &report);

    // Returns how many denials went to make room, before their time.
    Result<int64_t> trim(const policy::Retention &retention);
    Result<int64_t> size() const; // in bytes, without the pages that are free

    // Reads every page. Damage is an error with the code EBADMSG.
    Result<> check() const;

  private:
    Result<> add_one(Denial &denial);
    Result<int64_t> evict();

    Database database_;
    Statement insert_, fold_;
    std::unordered_map<std::string, std::pair<int64_t, Time>> recent_; // by all that a repeat shares
    size_t recent_size_ = 0;
};

struct IdRange {
    int64_t after = 0, last = INT64_MAX;
};

// Of the rows that began at that time or later. With none, it is the next id.
Result<int64_t> first_stored_id(const std::string &path, Time since);

// Visits the matches in the order that they were stored. Returns the id that the search reached.
Result<int64_t> read_store(const std::string &path, const Filter &filter, IdRange range,
                           const std::function<void(Denial)> &visit);

} // namespace bulkhead::denials
