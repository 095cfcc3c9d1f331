// Answers questions over every node from the fleet's database.
#pragma once

#include "denials/fleet/connection.h"
#include "denials/fleet_reader.h"

namespace bulkhead::fleet {

class DatabaseReader final : public Reader {
  public:
    explicit DatabaseReader(Connection connection) : connection_(std::move(connection)) {}

    Result<> read(const denials::Filter &filter, const std::function<void(denials::Denial)> &visit) override;
    Result<std::vector<NodeStatus>> nodes() const override;

  private:
    Connection connection_;
    std::string snapshot_; // of the last read()
};

} // namespace bulkhead::fleet
