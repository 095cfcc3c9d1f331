// Answers questions over every node from the fleet's database.
#pragma once

#include "denials/fleet/connection.h"
#include "denials/fleet_reader.h"

#include <set>

namespace bulkhead::fleet {

class DatabaseReader final : public Reader {
  public:
    explicit DatabaseReader(Connection connection) : connection_(std::move(connection)) {}

    Result<> read(const denials::Filter &filter, const std::function<void(denials::Denial)> &visit) override;
    Result<denials::Gaps> read_accesses(const denials::AccessFilter &filter,
                                        const std::function<void(denials::Access)> &visit) override;
    Result<std::vector<NodeStatus>> nodes() const override;

  private:
    Result<> begin(denials::Filter &filter, std::string &store);
    [[nodiscard]] std::string name_of_node(std::string_view node, std::string_view store) const;

    Connection connection_;
    std::set<std::string, std::less<>> ambiguous_; // the host names that two nodes have
    std::string snapshot_;                         // of the last read()
};

} // namespace bulkhead::fleet
