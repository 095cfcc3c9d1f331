#include "denials/schema.h"

namespace bulkhead::denials {

// The one at index N leads from version N to the next. Add to the end, and change none that was released.
constexpr std::array migrations = {
    R"(CREATE TABLE denials (id INTEGER PRIMARY KEY AUTOINCREMENT,
           time INTEGER, last_time INTEGER, count INTEGER, pid INTEGER, uid INTEGER, cgroup INTEGER, partial INTEGER,
           enforced INTEGER, node TEXT, project TEXT, owner_project TEXT, reason TEXT, operation TEXT, access TEXT,
           path TEXT, layer TEXT, rule TEXT, comm TEXT, exe TEXT, job TEXT, pod TEXT, session TEXT);
       CREATE INDEX by_time ON denials (time);
       CREATE INDEX by_project ON denials (project, time))",
    R"(ALTER TABLE denials ADD COLUMN namespace TEXT DEFAULT '';
       ALTER TABLE denials ADD COLUMN container TEXT DEFAULT '')",
    R"(ALTER TABLE denials ADD COLUMN node_path TEXT DEFAULT '';
       CREATE TABLE agent (id INTEGER PRIMARY KEY, time INTEGER, enforcing INTEGER, projects INTEGER, node TEXT,
           version TEXT, configuration TEXT, problems TEXT))",
    "CREATE TABLE IF NOT EXISTS store (id TEXT)"}; // which only the agent fills, since a reader may migrate a copy
constexpr auto schema_version = static_cast<int64_t>(migrations.size());

Denial denial_of(const Statement &row) {
    using std::chrono::microseconds;
    Denial denial{.time = Time(microseconds(row.number(0))),
                  .last_time = Time(microseconds(row.number(1))),
                  .partial = row.number(6) != 0,
                  .enforced = row.number(7) != 0,
                  .pid = static_cast<uint32_t>(row.number(3)),
                  .uid = static_cast<uint32_t>(row.number(4)),
                  .count = row.number(2),
                  .cgroup = static_cast<uint64_t>(row.number(5))};
    int column = 8;
    for (const auto &[name, member] : text_fields) {
        denial.*member = row.text(column++);
    }
    denial.id = row.number(column);
    return denial;
}

Result<int64_t> version_of(const Database &database) {
    const int64_t version = TRY(database.number("PRAGMA user_version"));
    if (version > schema_version) {
        return fail("a later version of bulkhead wrote it, with schema {}", version);
    }
    // Releases 45c024d and ab90df4 wrote versions 2 and 3 under the number 1.
    const char *added = "SELECT count(*) FROM pragma_table_info('denials') WHERE name IN ('container', 'node_path')";
    return version == 1 ? 1 + TRY(database.number(added)) : version;
}

Result<> migrate(const Database &database) {
    if (TRY(database.number("PRAGMA user_version")) == schema_version) {
        return {};
    }
    TRY(database.run("BEGIN IMMEDIATE")); // after an error, closing the database rolls it back
    for (int64_t version = TRY(version_of(database)); version < schema_version; version++) {
        TRY(database.run_script(migrations.at(version)));
    }
    return database.run_script(fmt::format("PRAGMA user_version = {}; COMMIT", schema_version));
}

Result<Database> open_to_read(const std::string &path) {
    Database database = TRY(Database::open(path, false));
    if (TRY(version_of(database)) < schema_version) {
        database = TRY(database.temporary_copy());
        TRY(migrate(database));
    }
    return database;
}

} // namespace bulkhead::denials
