#include "denials/fleet/reader.h"

#include "base/text.h"
#include "denials/fleet/forwarder.h"
#include "denials/fleet/schema.h"

#include <algorithm>

namespace bulkhead::fleet {

Result<> DatabaseReader::read(const denials::Filter &filter, const std::function<void(denials::Denial)> &visit) {
    // A typo must not read as "there were none".
    if (!filter.node.empty() &&
        number_in(TRY(connection_.value("SELECT EXISTS (SELECT FROM bulkhead.nodes WHERE node = $1) OR EXISTS (SELECT "
                                        "FROM bulkhead.denials WHERE node = $1)",
                                        {as_utf8(filter.node)}))) == 0) {
        return fail("no node {} has forwarded to this database; `bulkhead status --fleet` lists those that have",
                    quote(filter.node));
    }
    denials::Condition condition = condition_of(filter);
    if (!snapshot_.empty()) { // unlike a time or a serial number, this holds whichever node commits first
        condition.add("arrival >= pg_snapshot_xmin({0}::pg_snapshot) AND NOT pg_visible_in_snapshot(arrival, {0})",
                      snapshot_);
    }
    Parameters parameters;
    std::ranges::transform(condition.values, std::back_inserter(parameters), as_parameter);
    // Estimates grow with the table, and would have a search of an index pay for a compiler and for workers.
    TRY(connection_.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; "
                        "SET LOCAL max_parallel_workers_per_gather = 0"));
    snapshot_ = TRY(connection_.value("SELECT pg_current_snapshot()"));
    TRY(connection_.query(fmt::format("SELECT {} FROM bulkhead.denials WHERE {} ORDER BY time, node, id",
                                      denial_columns(), condition.sql),
                          parameters, [&](const Row &row) { visit(denial_in(row)); }));
    return connection_.run("COMMIT");
}

Result<std::vector<NodeStatus>> DatabaseReader::nodes() const {
    std::vector<NodeStatus> nodes;
    TRY(connection_.query(
        "SELECT node, CASE WHEN now() - last_contact > $1::bigint * interval '1 second' THEN 'silent' "
        "WHEN enforcing THEN 'enforcing' WHEN NOT enforcing THEN 'not_enforcing' ELSE 'agent_silent' END, "
        "last_contact, projects, backlog, lost, version, configuration, problems FROM bulkhead.nodes ORDER BY node",
        {as_bigint(3 * contact_interval.count())}, [&](const Row &row) {
            nodes.push_back({std::string(row.at(0)), std::string(row.at(1)), time_in(row.at(2)), number_in(row.at(3)),
                             number_in(row.at(4)), number_in(row.at(5)), std::string(row.at(6)), std::string(row.at(7)),
                             std::string(row.at(8))});
        }));
    return nodes;
}

} // namespace bulkhead::fleet
