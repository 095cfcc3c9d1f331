#include "denials/fleet/forwarder.h"

#include "base/text.h"
#include "denials/fleet/schema.h"
#include "http/metrics.h"

namespace bulkhead::fleet {

using std::chrono::steady_clock;

constexpr auto expiry_interval = std::chrono::hours(1);

Result<> Forwarder::connect() {
    connection_ = TRY(open_database(conninfo_, Role::writer));
    access_position_.first.clear();
    return begin_contact();
}

Result<> Forwarder::begin_contact() {
    sender_ = TRY(queue_.sender());
    sender_.node = as_utf8(sender_.node);
    queue_.forget();
    next_contact_ = {};
    return connection_->query(
        "SELECT * FROM bulkhead.begin_contact($1, $2)", {sender_.node, sender_.store},
        [&](const Row &row) { position_ = {number_in(row.at(0)), time_in(row.at(1)), number_in(row.at(2))}; });
}

// Returns how many rows the database has counted as lost.
Result<int64_t> Forwarder::add(const denials::Batch &batch, bool has_rows) const {
    const denials::AgentReport report = batch.report.value_or(denials::AgentReport());
    return number_in(TRY(connection_->value(
        "SELECT bulkhead.add($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)",
        {sender_.node, sender_.store, as_bigint(position_.id), as_bigint(batch.next.id), as_timestamp(batch.next.time),
         as_bigint(batch.next.settled), as_bigint(batch.lost + (has_rows ? 0 : batch.added)),
         as_bigint(batch.backlog + unsent_accesses_), as_boolean(batch.report.has_value()),
         as_boolean(report.is_enforcing), as_bigint(report.projects), as_utf8(report.version),
         as_utf8(report.configuration), as_utf8(report.problems), has_rows ? as_json(batch.rows) : "[]"})));
}

void Forwarder::note_losses(int64_t lost, const std::string &refusal) {
    if (lost != 0) {
        notice_(fmt::format("{} rows are lost: {}", lost,
                            refusal.empty() ? "they passed a limit of retention before they were sent" : refusal));
    }
    lost_ += lost;
}

Result<bool> Forwarder::send_denials() {
    const denials::Batch batch = TRY(queue_.after(position_, denial_limit_.rows()));
    if (batch.store != sender_.store) {
        TRY(begin_contact());
        return false;
    }
    const bool has_news = !batch.rows.empty() || batch.next.id != position_.id || batch.report != sent_report_;
    if (!has_news && steady_clock::now() < next_contact_) {
        return true;
    }
    auto lost = add(batch, true);
    const std::string refusal = !lost && lost.error().code == EDOM ? lost.error().message : "";
    if (!refusal.empty() && denial_limit_.shrink()) {
        return false;
    }
    note_losses(TRY(refusal.empty() ? lost : add(batch, false)), refusal);
    if (batch.is_anew) {
        notice_("the store was begun anew, and is sent from its start");
    }
    denial_limit_.grow();
    queue_.confirm(batch);
    position_ = batch.next;
    sent_report_ = batch.report;
    next_contact_ = steady_clock::now() + contact_interval;
    sent_ += refusal.empty() ? batch.rows.size() : 0;
    is_up_ = true;
    return batch.is_last;
}

// The database takes the batch only if it follows what is there. Returns where that then ends, and the rows lost.
Result<std::pair<int64_t, int64_t>> Forwarder::add(const denials::AccessBatch &batch, bool has_rows) const {
    const int64_t after = access_position_.first == batch.store ? access_position_.second : -1;
    std::pair<int64_t, int64_t> outcome;
    TRY(connection_->query("SELECT * FROM bulkhead.add_accesses($1, $2, $3, $4, $5, $6)",
                           {sender_.node, sender_.store, batch.store, as_bigint(after), as_bigint(batch.reached),
                            has_rows ? as_json(batch.rows) : "[]"},
                           [&](const Row &row) { outcome = {number_in(row.at(0)), number_in(row.at(1))}; }));
    return outcome;
}

Result<bool> Forwarder::send_accesses() {
    const denials::AccessBatch batch =
        TRY(denials::accesses_after(access_store_, access_position_.second, access_limit_.rows()));
    const bool knows_position = access_position_.first == batch.store;
    if (batch.store.empty() || (knows_position && batch.reached == access_position_.second)) {
        return true;
    }
    auto added = add(batch, knows_position);
    const std::string refusal = !added && added.error().code == EDOM ? added.error().message : "";
    if (!refusal.empty() && access_limit_.shrink()) {
        return false;
    }
    const auto [reached, lost] = TRY(refusal.empty() ? added : add(batch, false));
    note_losses(lost, refusal);
    access_limit_.grow();
    sent_ += knows_position && refusal.empty() ? batch.rows.size() : 0;
    access_position_ = {batch.store, reached};
    unsent_accesses_ = std::max<int64_t>(batch.last_id - reached, 0);
    return reached == batch.last_id;
}

void Forwarder::note_backlog() {
    const denials::Batch batch = queue_.after(position_, 1).value_or(denials::Batch());
    const auto accesses =
        denials::accesses_after(access_store_, access_position_.second, 1).value_or(denials::AccessBatch());
    const denials::Time first = accesses.rows.empty() ? batch.oldest : accesses.rows.front().time;
    backlog_ = batch.added + batch.backlog + std::max<int64_t>(accesses.last_id - access_position_.second, 0);
    oldest_unsent_ = batch.added != 0 ? std::min(first, batch.oldest) : first;
}

// Opening the stores costs ten times as much. A file's time is coarse, so a recent one proves nothing.
bool Forwarder::may_have_news() {
    const auto since =
        std::exchange(last_look_, std::filesystem::file_time_type::clock::now()) - std::chrono::seconds(1);
    for (const std::string &store : {denial_store_, access_store_}) {
        for (const char *suffix : {"", "-wal"}) {
            std::error_code missing;
            if (std::filesystem::last_write_time(store + suffix, missing) >= since) {
                return true;
            }
        }
    }
    return !connection_ || steady_clock::now() >= next_contact_;
}

Result<> Forwarder::catch_up() {
    if (!may_have_news()) {
        return {};
    }
    auto result = [&]() -> Result<> {
        if (!connection_) {
            TRY(connect());
        }
        for (bool is_done = false; !is_done;) { // in turns, so that neither kind holds up the other
            is_done = TRY(send_denials());
            is_done &= TRY(send_accesses());
            if (!is_done) {
                note_backlog();
            }
        }
        backlog_ = 0;
        oldest_unsent_ = denials::Time();
        if (steady_clock::now() >= next_expiry_) {
            TRY(connection_->run("SELECT bulkhead.expire()"));
            next_expiry_ = steady_clock::now() + expiry_interval;
        }
        return {};
    }();
    if (!result) {
        connection_.reset();
        is_up_ = false;
        note_backlog();
    }
    return result;
}

std::string Forwarder::metrics() const {
    const denials::Time oldest = oldest_unsent_;
    const auto lag =
        floor<std::chrono::seconds>(oldest == denials::Time() ? denials::Time::duration() : denials::now() - oldest);
    http::Metrics page;
    page.gauge("bulkhead_forward_up", "Whether the database took the last batch.").add(is_up_ ? 1 : 0);
    page.gauge("bulkhead_forward_lag_seconds", "The age of the oldest row that waits.")
        .add(std::max<int64_t>(lag.count(), 0));
    page.gauge("bulkhead_forward_backlog_rows", "Rows that wait.").add(backlog_);
    page.counter("bulkhead_forward_sent_total", "Rows sent, and sent again with a higher count.").add(sent_);
    page.counter("bulkhead_forward_lost_total", "Rows that retention removed first, or that the database refused.")
        .add(lost_);
    return page.text();
}

} // namespace bulkhead::fleet
