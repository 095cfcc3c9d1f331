#include "denials/fleet/schema.h"

#include "base/text.h"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace bulkhead::fleet {
namespace {

using denials::Denial;

constexpr std::array all_migrations = {
#include "migrations.h"
};

bool holds_bytes(std::string_view column) {
    return std::ranges::count(std::array{"path", "rule", "comm", "exe", "session", "node_path", "new_path"}, column) !=
           0;
}

// The catalogue answers whatever the role's rights are.
Result<size_t> version_of(const Connection &connection) {
    const std::string functions =
        TRY(connection.value("SELECT count(*) FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace "
                             "WHERE nspname = 'bulkhead' AND proname = 'version'"));
    return number_in(functions) == 0 ? 0 : number_in(TRY(connection.value("SELECT bulkhead.version()::bigint")));
}

// Many nodes may come at once. After an error the connection ends, and with it the transaction and its lock.
Result<> migrate(const Connection &connection, std::span<const char *const> migrations) {
    TRY(connection.begin());
    TRY(connection.run("SELECT pg_advisory_xact_lock(hashtext('bulkhead'))"));
    for (size_t version = TRY(version_of(connection)); version < migrations.size(); version++) {
        TRY(connection.run(migrations[version]));
    }
    return connection.run("COMMIT");
}

// An empty text is left out, and so is NULL.
void add_texts(nlohmann::json &object, const auto &row, const auto &fields) {
    for (const auto &[name, member] : fields) {
        if (const std::string &text = row.*member; !text.empty()) {
            const std::span bytes(reinterpret_cast<const unsigned char *>(text.data()), text.size());
            object[name] = holds_bytes(name) ? fmt::format("\\x{:02x}", fmt::join(bytes, "")) : as_utf8(text);
        }
    }
}

} // namespace

std::span<const char *const> released_migrations() {
    return all_migrations;
}

Result<Connection> open_database(const std::string &conninfo, Role role, std::span<const char *const> migrations) {
    Connection connection = TRY(Connection::open(conninfo, std::chrono::minutes(role == Role::reader ? 10 : 1)));
    const size_t version = TRY(version_of(connection));
    if (version > migrations.size()) {
        return fail("the database has schema {}, and this release knows only {}; upgrade bulkhead here", version,
                    migrations.size());
    }
    if (version < migrations.size() && role == Role::reader) {
        return version == 0 ? fail("no node has forwarded to this database; see `bulkhead forward --help`")
                            : fail("the database has schema {}; run `bulkhead forward --once` as its owner", version);
    }
    if (version < migrations.size()) {
        if (auto migrated = migrate(connection, migrations); !migrated) {
            return version == 0 ? Failure(migrated.error())
                                : fail("the database has schema {}; run `bulkhead forward --once` as its owner: {}",
                                       version, migrated.error().message);
        }
    }
    return connection;
}

std::string denial_columns() {
    std::string columns = "id, time, last_time, count, pid, uid, partial, enforced";
    for (const auto &[name, member] : denials::text_fields) {
        columns += fmt::format(", {}", name);
    }
    return columns;
}

std::string as_utf8(const std::string &text) {
    return is_utf8(text) && text.find('\0') == std::string::npos ? text : quote(text);
}

std::string as_json(std::span<const Denial> rows) {
    nlohmann::json all = nlohmann::json::array();
    for (const Denial &row : rows) {
        nlohmann::json &object = all.emplace_back(nlohmann::json{{"id", row.id},
                                                                 {"time", denials::format_time(row.time)},
                                                                 {"last_time", denials::format_time(row.last_time)},
                                                                 {"count", row.count},
                                                                 {"pid", row.pid},
                                                                 {"uid", row.uid},
                                                                 {"partial", row.partial},
                                                                 {"enforced", row.enforced}});
        add_texts(object, row, denials::text_fields);
    }
    return all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Denial denial_in(const Row &row) {
    Denial denial{.id = number_in(row.at(0)),
                  .time = time_in(row.at(1)),
                  .last_time = time_in(row.at(2)),
                  .partial = number_in(row.at(6)) != 0,
                  .enforced = number_in(row.at(7)) != 0,
                  .pid = static_cast<uint32_t>(number_in(row.at(4))),
                  .uid = static_cast<uint32_t>(number_in(row.at(5))),
                  .count = number_in(row.at(3))};
    size_t column = 8;
    for (const auto &[name, member] : denials::text_fields) {
        denial.*member = row.at(column++);
    }
    return denial;
}

std::string as_json(std::span<const denials::Access> rows) {
    nlohmann::json all = nlohmann::json::array();
    for (const denials::Access &row : rows) {
        add_texts(all.emplace_back(nlohmann::json{{"id", row.id},
                                                  {"time", denials::format_time(row.time)},
                                                  {"count", row.count},
                                                  {"pid", row.pid},
                                                  {"uid", row.uid},
                                                  {"login_uid", row.login_uid},
                                                  {"partial", row.partial}}),
                  row, denials::access_texts);
    }
    return all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

denials::Access access_in(const Row &row) {
    denials::Access access{.id = number_in(row.at(0)),
                           .time = time_in(row.at(1)),
                           .partial = number_in(row.at(6)) != 0,
                           .pid = static_cast<uint32_t>(number_in(row.at(3))),
                           .uid = static_cast<uint32_t>(number_in(row.at(4))),
                           .login_uid = static_cast<uint32_t>(number_in(row.at(5))),
                           .count = number_in(row.at(2))};
    size_t column = denials::access_numbers;
    for (const auto &[name, member] : denials::access_texts) {
        access.*member = row.at(column++);
    }
    return access;
}

} // namespace bulkhead::fleet
