#include "denials/fleet/forwarder.h"

#include "base/text.h"
#include "denials/fleet/schema.h"
#include "http/metrics.h"

namespace bulkhead::fleet {

using std::chrono::steady_clock;

constexpr auto expiry_interval = std::chrono::hours(1);

Result<> Forwarder::connect() {
    Connection connection = TRY(open_database(conninfo_, Access::write));
    node_ = as_utf8(TRY(queue_.node()));
    TRY(connection.query("SELECT * FROM bulkhead.begin_contact($1)", {node_}, [&](const Row &row) {
        position_ = {number_in(row.at(0)), time_in(row.at(1)), number_in(row.at(2))};
    }));
    queue_.forget();
    next_contact_ = {};
    connection_ = std::move(connection);
    return {};
}

// Returns how many rows the database has counted as lost.
Result<int64_t> Forwarder::add(const denials::Batch &batch) const {
    const denials::AgentReport report = batch.report.value_or(denials::AgentReport());
    Parameters parameters = {node_,
                             as_bigint(position_.id),
                             as_bigint(batch.next.id),
                             as_timestamp(batch.next.time),
                             as_bigint(batch.next.settled),
                             as_bigint(batch.lost),
                             as_bigint(batch.backlog),
                             as_boolean(batch.report.has_value()),
                             as_boolean(report.is_enforcing),
                             as_bigint(report.projects),
                             as_utf8(report.version),
                             as_utf8(report.configuration),
                             as_utf8(report.problems)};
    parameters.push_back(as_json(batch.rows));
    const std::string statement =
        fmt::format("SELECT bulkhead.add($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, array_agg({})) "
                    "FROM json_populate_recordset(NULL::bulkhead.denials, $14::json)",
                    joined(split(denial_columns(), ','), "), array_agg("));
    return number_in(TRY(connection_->value(statement, parameters)));
}

void Forwarder::note_backlog(const denials::Batch &unsent) {
    backlog_ = unsent.rows.size() + unsent.backlog;
    oldest_unsent_ = unsent.oldest;
}

Result<bool> Forwarder::send_batch() {
    const denials::Batch batch = TRY(queue_.after(position_));
    note_backlog(batch);
    const bool has_news = !batch.rows.empty() || batch.next.id != position_.id || batch.report != sent_report_;
    if (!has_news && steady_clock::now() < next_contact_) {
        return true;
    }
    const int64_t lost = TRY(add(batch));
    if (batch.is_anew) {
        notice_("the store was begun anew, and is sent from its start");
    }
    if (lost != 0) {
        notice_(fmt::format("{} rows are lost: they passed a limit of retention before they were sent", lost));
    }
    queue_.confirm(batch);
    position_ = batch.next;
    sent_report_ = batch.report;
    next_contact_ = steady_clock::now() + contact_interval;
    sent_ += batch.rows.size();
    lost_ += lost;
    is_up_ = true;
    return batch.is_last;
}

Result<> Forwarder::catch_up() {
    auto result = [&]() -> Result<> {
        if (!connection_) {
            TRY(connect());
        }
        while (!TRY(send_batch())) {
        }
        note_backlog({});
        if (steady_clock::now() >= next_expiry_) {
            TRY(connection_->run("SELECT bulkhead.expire()"));
            next_expiry_ = steady_clock::now() + expiry_interval;
        }
        return {};
    }();
    if (!result) {
        connection_.reset();
        is_up_ = false;
        note_backlog(queue_.after(position_).value_or(denials::Batch()));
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
    page.counter("bulkhead_forward_lost_total", "Rows that retention removed before they were sent.").add(lost_);
    return page.text();
}

} // namespace bulkhead::fleet
