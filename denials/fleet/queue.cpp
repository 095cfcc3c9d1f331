#include "denials/fleet/queue.h"

#include "base/text.h"
#include "denials/schema.h"

namespace bulkhead::denials {
namespace {

using std::chrono::microseconds;

// One snapshot, so that a row that is being added is neither sent nor taken for lost.
Result<Database> open_snapshot(const std::string &path) {
    if (TRY(version_of(TRY(Database::open(path, false)))) == 0) {
        return fail("the agent has not yet set it up");
    }
    Database database = TRY(open_to_read(path));
    TRY(database.run("BEGIN"));
    return database;
}

Result<std::optional<AgentReport>> fresh_report(const Database &database) {
    Statement row =
        TRY(database.prepare("SELECT time, enforcing, projects, version, configuration, problems FROM agent"));
    if (!TRY(row.step()) || now() - Time(microseconds(row.number(0))) > 3 * report_interval) {
        return std::optional<AgentReport>();
    }
    return std::optional(AgentReport{row.number(1) != 0, row.number(2), row.text(3), row.text(4), row.text(5)});
}

Result<std::string> id_of_store(const Database &database) {
    Statement row = TRY(database.prepare("SELECT id FROM store"));
    return TRY(row.step()) ? row.text(0) : "";
}

// Ids only grow, and so do times, but for a clock that is set back.
Result<bool> is_another_store(const Database &database, const Position &position, int64_t last_id) {
    Statement row =
        TRY(database.prepare("SELECT id, time FROM denials WHERE id <= ? ORDER BY id DESC LIMIT 1", {position.id}));
    if (last_id < position.id || !TRY(row.step())) {
        return last_id < position.id;
    }
    const Time time(microseconds(row.number(1)));
    return row.number(0) == position.id ? time != position.time : time > position.time + fold_window;
}

// The agent folds by the time of each event, however late it reads it. So only a later event settles a row.
Result<int64_t> settled_id(const Database &database, const Position &position) {
    const int64_t limit = (position.time - 2 * fold_window).time_since_epoch().count();
    const int64_t open =
        TRY(database.number("SELECT id FROM denials NOT INDEXED WHERE id > ? AND time >= ? ORDER BY id LIMIT 1",
                            {position.settled, limit}));
    return open != 0 ? std::min(open - 1, position.id) : position.id;
}

} // namespace

Result<Sender> Queue::sender() const {
    return naming_store(path_, [&]() -> Result<Sender> {
        const Database database = TRY(open_snapshot(path_));
        Sender sender{node_name(), TRY(id_of_store(database))};
        for (const char *table : {"denials", "agent"}) {
            Statement row = TRY(database.prepare(fmt::format("SELECT node FROM {} ORDER BY id DESC LIMIT 1", table)));
            sender.node = TRY(row.step()) && !row.text(0).empty() ? row.text(0) : sender.node;
        }
        return sender;
    }());
}

Result<Batch> Queue::read(Position position, size_t limit) const {
    const Database database = TRY(open_snapshot(path_));
    const int64_t last_id = TRY(database.number("SELECT seq FROM sqlite_sequence WHERE name = 'denials'"));
    Batch batch{.is_anew = TRY(is_another_store(database, position, last_id)), .report = TRY(fresh_report(database))};
    batch.store = TRY(id_of_store(database));
    batch.next = position = batch.is_anew ? Position() : position;
    const std::string select = fmt::format("SELECT {}, id FROM denials WHERE id > ? AND ", columns);

    Statement grown = TRY(database.prepare(select + "id <= ? AND count > 1", {position.settled, position.id}));
    while (batch.rows.size() < limit && TRY(grown.step())) {
        const auto sent = sent_counts_.find(grown.number(id_column));
        if (sent == sent_counts_.end() || sent->second != grown.number(count_column)) {
            batch.rows.push_back(denial_of(grown));
        }
    }
    const bool has_all_grown = batch.rows.size() < limit;

    Statement added = TRY(database.prepare(select + "true ORDER BY id", {position.id}));
    size_t count = 0;
    for (; has_all_grown && count < limit && TRY(added.step()); count++) {
        const Denial &row = batch.rows.emplace_back(denial_of(added));
        batch.oldest = count == 0 ? row.time : batch.oldest;
        batch.next.id = row.id;
        batch.next.time = row.time;
    }
    batch.added = static_cast<int64_t>(count);
    batch.next.id = has_all_grown && count < limit ? last_id : batch.next.id;
    batch.lost = batch.next.id - position.id - batch.added;
    batch.backlog = last_id - batch.next.id;
    batch.is_last = has_all_grown && batch.backlog == 0;
    batch.next.settled = has_all_grown ? TRY(settled_id(database, batch.next)) : position.settled;
    return batch;
}

Result<Batch> Queue::after(Position position, size_t limit) const {
    return naming_store(path_, read(position, limit));
}

void Queue::confirm(const Batch &batch) {
    if (batch.is_anew) {
        forget();
    }
    for (const Denial &row : batch.rows) {
        if (row.count > 1) {
            sent_counts_[row.id] = row.count;
        }
    }
    sent_counts_.erase(sent_counts_.begin(), sent_counts_.upper_bound(batch.next.settled));
}

} // namespace bulkhead::denials
