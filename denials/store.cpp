#include "denials/store.h"

#include "base/text.h"
#include "denials/schema.h"

namespace bulkhead::denials {
namespace {

constexpr size_t max_recent_size = size_t{4} << 20;

constexpr size_t first_shared_column = 4;

// In the order of `columns`.
Values values_of(const Denial &denial) {
    Values values = {number_of(denial.time),
                     number_of(denial.last_time),
                     denial.count,
                     denial.pid,
                     denial.uid,
                     static_cast<int64_t>(denial.cgroup),
                     denial.partial ? 1 : 0,
                     denial.enforced ? 1 : 0};
    for (const auto &[name, member] : text_fields) {
        values.emplace_back(denial.*member);
    }
    return values;
}

Result<int64_t> search(const std::string &path, const Filter &filter, IdRange range,
                       const std::function<void(Denial)> &visit) {
    const Database database = TRY(open_to_read(path));
    const int64_t last = std::min(range.last, TRY(database.number("SELECT max(id) FROM denials")));
    // A search of the whole store goes by an index; `+` keeps the planner off the ids.
    const bool is_whole = range.after == 0 && range.last == INT64_MAX && filter.id == 0;
    const std::string id = is_whole && (filter.since != Time() || !filter.project.empty()) ? "+id" : "id";
    Condition condition = condition_of(filter);
    condition.add(id + " > {}", range.after);
    condition.add(id + " <= {}", last);
    const char *source = is_whole || filter.id != 0 ? "" : " NOT INDEXED"; // a few new rows are found by their ids
    Statement rows = TRY(database.select(
        fmt::format("SELECT {}, id FROM denials{} WHERE {} ORDER BY {}", columns, source, condition.sql, id),
        condition));
    while (TRY(rows.step())) {
        visit(denial_of(rows));
    }
    return last;
}

} // namespace

std::string store_path(const std::string &state_directory) {
    return state_directory + "/denials.db";
}

Result<StoreWriter> StoreWriter::open(const std::string &path) {
    StoreWriter store;
    const Database &database = store.database_ = TRY(Database::open(path, true));
    TRY(version_of(database)); // before anything changes a later release's store
    for (const char *setting :
         {"auto_vacuum = INCREMENTAL", "journal_mode = WAL", "synchronous = NORMAL", "journal_size_limit = 4194304"}) {
        TRY(database.run(fmt::format("PRAGMA {}", setting)));
    }
    TRY(migrate(database));
    TRY(database.run("INSERT INTO store SELECT lower(hex(randomblob(4))) WHERE NOT EXISTS (SELECT * FROM store)"));
    database.keep_log_files();
    const std::vector<std::string> marks(values_of({}).size(), "?");
    store.insert_ =
        TRY(database.prepare(fmt::format("INSERT INTO denials ({}) VALUES ({})", columns, joined(marks, ","))));
    store.fold_ =
        TRY(database.prepare("UPDATE denials SET count = count + ?, last_time = max(last_time, ?) WHERE id = ?"));
    return store;
}

Result<> StoreWriter::add_one(Denial &denial) {
    const Values values = values_of(denial);
    std::string key;
    for (const auto &value : std::span(values).subspan(first_shared_column)) {
        std::visit([&](const auto &each) { key += fmt::format("{}{}", each, '\0'); }, value);
    }
    if (const auto found = recent_.find(key);
        found != recent_.end() && abs(denial.time - found->second.second) < fold_window) {
        denial.id = found->second.first;
        TRY(fold_.run({denial.count, number_of(denial.time), denial.id}));
        if (database_.changes() == 1) { // or the row was evicted
            return {};
        }
    }
    TRY(insert_.run(values));
    denial.id = database_.last_id();
    recent_size_ += key.size();
    if (recent_size_ > max_recent_size) {
        recent_.clear();
        recent_size_ = 0;
    }
    recent_[key] = {denial.id, denial.time};
    return {};
}

Result<> StoreWriter::add(std::span<Denial> denials) {
    Result<> result = database_.transaction([&]() -> Result<> {
        for (Denial &denial : denials) {
            TRY(add_one(denial));
        }
        return {};
    });
    if (!result) {
        recent_.clear();
        for (Denial &denial : denials) {
            denial.id = 0;
        }
    }
    return result;
}

Result<> StoreWriter::report(const AgentReport &report) {
    return database_.run("REPLACE INTO agent VALUES (1, ?, ?, ?, ?, ?, ?, ?)",
                         {number_of(now()), report.is_enforcing ? 1 : 0, report.projects, node_name(), report.version,
                          report.configuration, report.problems});
}

// Removes the oldest tenth of the rows. A workload or a project with over a fifth of them pays alone.
Result<int64_t> StoreWriter::evict() {
    const int64_t tenth = TRY(database_.number("SELECT count(*) FROM denials")) / 10 + 1;
    std::string victims = "1";
    for (const char *column : {"project", "cgroup"}) {
        const int64_t row = TRY(database_.number(
            fmt::format("SELECT min(id) FROM denials GROUP BY {} HAVING count(*) > ? ORDER BY count(*) DESC LIMIT 1",
                        column),
            {2 * tenth}));
        victims = row == 0 ? victims : fmt::format("{0} = (SELECT {0} FROM denials WHERE id = {1})", column, row);
    }
    const std::string rows =
        fmt::format("FROM denials WHERE id IN (SELECT id FROM denials WHERE {} ORDER BY id LIMIT {})", victims, tenth);
    const int64_t denials = TRY(database_.number("SELECT sum(count) " + rows));
    TRY(database_.run("DELETE " + rows));
    return denials;
}

Result<int64_t> StoreWriter::trim(const policy::Retention &retention) {
    TRY(database_.run("DELETE FROM denials WHERE time < ?", {number_of(now() - retention.max_age)}));
    const auto pages = static_cast<int64_t>(retention.max_size) / TRY(database_.number("PRAGMA page_size"));
    int64_t lost = 0;
    for (int64_t evicted = 1; evicted > 0 && TRY(database_.number("PRAGMA page_count")) > pages; lost += evicted) {
        const bool has_slack = TRY(database_.number("PRAGMA freelist_count")) > 0;
        evicted = has_slack ? 0 : TRY(evict());
        TRY(database_.run("PRAGMA incremental_vacuum"));
    }
    return lost;
}

Result<int64_t> StoreWriter::size() const {
    return database_.size();
}

Result<> StoreWriter::check() const {
    Statement findings = TRY(database_.prepare("PRAGMA integrity_check(1)"));
    TRY(findings.step());
    return findings.text(0) == "ok" ? Result<>() : fail_as(EBADMSG, "it is damaged: {}", quote(findings.text(0)));
}

Result<int64_t> first_stored_id(const std::string &path, Time since) {
    const Database database = TRY(open_to_read(path));
    return since == Time()
               ? database.number("SELECT min(id) FROM denials")
               : database.number(
                     "SELECT coalesce(min(+id), (SELECT max(id) + 1 FROM denials)) FROM denials WHERE time >= ?",
                     {number_of(since)});
}

Result<int64_t> read_store(const std::string &path, const Filter &filter, IdRange range,
                           const std::function<void(Denial)> &visit) {
    return naming_store(path, search(path, filter, range, visit));
}

} // namespace bulkhead::denials
