#include "denials/fleet/reader.h"

#include "base/text.h"
#include "denials/fleet/forwarder.h"
#include "denials/fleet/schema.h"

#include <algorithm>

namespace bulkhead::fleet {

namespace {

// A node whose store is begun anew, as a diskless one's is at each boot, gets a new row. The old one is then not heard
// again, while a second node of the same name is.
constexpr std::string_view current_nodes =
    "(SELECT * FROM bulkhead.nodes AS own WHERE NOT EXISTS (SELECT FROM bulkhead.nodes AS later "
    "WHERE later.node = own.node AND later.store <> own.store AND later.first_contact > own.last_contact)) AS nodes";

constexpr char store_separator = '~'; // which no host name has

Result<> select(const Connection &connection, std::string_view table, const std::string &columns,
                denials::Condition condition, const std::string &store, const std::function<void(const Row &)> &visit) {
    if (!store.empty()) {
        condition.add("store = {}", store);
    }
    Parameters parameters;
    std::ranges::transform(condition.values, std::back_inserter(parameters), as_parameter);
    return connection.query(fmt::format("SELECT {}, store FROM bulkhead.{} WHERE {} ORDER BY time, node, id", columns,
                                        table, condition.sql),
                            parameters, visit);
}

} // namespace

// Takes the store out of a node's name.
Result<> DatabaseReader::begin(denials::Filter &filter, std::string &store) {
    const std::string given = filter.node;
    if (const size_t separator = given.find(store_separator); separator != std::string::npos) {
        store = as_utf8(given.substr(separator + 1));
        filter.node.resize(separator);
    }
    TRY(connection_.begin("ISOLATION LEVEL REPEATABLE READ READ ONLY"));
    // Estimates grow with the table, and would have a search of an index pay for a compiler and for workers.
    TRY(connection_.run("SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0"));
    // A typo must not read as "there were none".
    if (!given.empty() &&
        number_in(TRY(connection_.value(
            "SELECT EXISTS (SELECT FROM bulkhead.nodes WHERE node = $1 AND $2 IN ('', store)) OR EXISTS (SELECT FROM "
            "bulkhead.denials WHERE node = $1 AND $2 IN ('', store))",
            {as_utf8(filter.node), store}))) == 0) {
        return fail("no node {} has forwarded to this database; `bulkhead status --fleet` lists those that have",
                    quote(given));
    }
    return connection_.query(fmt::format("SELECT node FROM {} GROUP BY node HAVING count(*) > 1", current_nodes), {},
                             [&](const Row &row) { ambiguous_.emplace(row.at(0)); });
}

std::string DatabaseReader::name_of_node(std::string_view node, std::string_view store) const {
    return ambiguous_.contains(node) && !store.empty() ? fmt::format("{}{}{}", node, store_separator, store)
                                                       : std::string(node);
}

Result<> DatabaseReader::read(const denials::Filter &filter, const std::function<void(denials::Denial)> &visit) {
    denials::Filter plain = filter;
    std::string store;
    TRY(begin(plain, store));
    denials::Condition condition = condition_of(plain);
    if (!snapshot_.empty()) { // unlike a time or a serial number, this holds whichever node commits first
        condition.add("arrival >= pg_snapshot_xmin({0}::pg_snapshot) AND NOT pg_visible_in_snapshot(arrival, {0})",
                      snapshot_);
    }
    snapshot_ = TRY(connection_.value("SELECT pg_current_snapshot()"));
    TRY(select(connection_, "denials", denial_columns(), condition, store, [&](const Row &row) {
        denials::Denial denial = denial_in(row);
        denial.node = name_of_node(denial.node, row.back());
        visit(std::move(denial));
    }));
    return connection_.run("COMMIT");
}

Result<denials::Gaps> DatabaseReader::read_accesses(const denials::AccessFilter &filter,
                                                    const std::function<void(denials::Access)> &visit) {
    denials::AccessFilter plain = filter;
    std::string store;
    TRY(begin(plain, store));
    TRY(select(connection_, "accesses", denials::access_columns(), condition_of(plain, "substr({}::bytea, 1, 512)"),
               store, [&](const Row &row) {
                   denials::Access access = access_in(row);
                   access.node = name_of_node(access.node, row.back());
                   visit(std::move(access));
               }));
    const std::string lost = TRY(connection_.value(
        "SELECT sum(count)::bigint FROM bulkhead.accesses WHERE path IS NULL AND time >= $1 AND $2 IN ('', node)",
        {as_timestamp(plain.first_day()), as_utf8(plain.node)}));
    TRY(connection_.run("COMMIT"));
    return denials::Gaps{number_in(lost)};
}

Result<std::vector<NodeStatus>> DatabaseReader::nodes() const {
    std::vector<NodeStatus> nodes;
    TRY(connection_.query(
        fmt::format(
            "SELECT concat(node, CASE WHEN count(*) OVER (PARTITION BY node) > 1 THEN $2 || nullif(store, '') END), "
            "CASE WHEN now() - last_contact > $1::bigint * interval '1 second' THEN 'silent' "
            "WHEN enforcing THEN 'enforcing' WHEN NOT enforcing THEN 'not_enforcing' ELSE 'agent_silent' END, "
            "last_contact, projects, backlog, lost, version, configuration, problems FROM {} ORDER BY 1",
            current_nodes),
        {as_bigint(3 * contact_interval.count()), {store_separator}}, [&](const Row &row) {
            nodes.push_back({std::string(row.at(0)), std::string(row.at(1)), time_in(row.at(2)), number_in(row.at(3)),
                             number_in(row.at(4)), number_in(row.at(5)), std::string(row.at(6)), std::string(row.at(7)),
                             std::string(row.at(8))});
        }));
    return nodes;
}

} // namespace bulkhead::fleet
