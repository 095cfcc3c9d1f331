// A connection to the fleet's database. No error holds the password.
#pragma once

#include "base/result.h"

#include <memory>
#include <vector>

struct pg_conn;

namespace bulkhead::fleet {

using Row = std::vector<std::string_view>; // in the form of values.h. NULL is empty
using Parameters = std::vector<std::string>;

class Connection {
  public:
    // The error's code is EINVAL where `conninfo` cannot be read.
    static Result<Connection> open(const std::string &conninfo);

    Result<> run(const std::string &statements) const;
    // Visits each row as it arrives.
    Result<> query(const std::string &statement, const Parameters &parameters,
                   const std::function<void(const Row &)> &visit) const;
    Result<std::string> value(const std::string &statement, const Parameters &parameters = {}) const;

  private:
    Result<> read_results(bool was_sent, const std::function<void(const Row &)> &visit) const;

    std::shared_ptr<pg_conn> handle_;
};

} // namespace bulkhead::fleet
