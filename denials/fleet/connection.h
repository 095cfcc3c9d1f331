// A connection to the fleet's database. No error holds the password.
#pragma once

#include "base/result.h"
#include "denials/filter.h"

#include <memory>
#include <vector>

struct pg_conn;

namespace bulkhead::fleet {

// PostgreSQL's binary form of values. It passes bytes as they are, so nothing is ever quoted.
std::string as_bigint(int64_t number);
std::string as_timestamp(denials::Time time);
std::string as_boolean(bool value);
std::string as_parameter(const denials::Condition::Value &value);

// Each gives 0 for NULL.
int64_t number_in(std::string_view bytes); // a bigint or a boolean
denials::Time time_in(std::string_view bytes);

using Row = std::vector<std::string_view>; // in that form. NULL is empty
using Parameters = std::vector<std::string>;

class Connection {
  public:
    // The error's code is EINVAL where `conninfo` cannot be read. BULKHEAD_FLEET_TIMEOUT overrides the timeout.
    static Result<Connection> open(const std::string &conninfo, std::chrono::seconds timeout);

    // A pooler may give each transaction another session, so nothing is set for longer than one. Outside one, each of
    // the calls below makes its own. Their error's code is EDOM where the database refuses a value.
    Result<> begin(std::string_view mode = "ISOLATION LEVEL READ COMMITTED") const;
    Result<> run(const std::string &statements) const;
    // Visits each row as it arrives.
    Result<> query(const std::string &statement, const Parameters &parameters,
                   const std::function<void(const Row &)> &visit) const;
    Result<std::string> value(const std::string &statement, const Parameters &parameters = {}) const;

  private:
    Result<> exchange(const std::function<int()> &send, const std::function<void(const Row &)> &visit) const;
    Result<> wait_for_result() const;
    Result<> read_results(bool was_sent, const std::function<void(const Row &)> &visit) const;

    std::shared_ptr<pg_conn> handle_;
    std::chrono::seconds timeout_{};
};

} // namespace bulkhead::fleet
