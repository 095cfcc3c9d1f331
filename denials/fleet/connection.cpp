#include "denials/fleet/connection.h"

#include "base/text.h"

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>

namespace bulkhead::fleet {
namespace {

// libpq goes on with hints, and with each further address that it has tried.
std::string first_line(const char *message) {
    std::string line = split(message != nullptr && *message != '\0' ? message : "no cause is given", '\n').at(0);
    std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' '; }, ' ');
    return joined(split(line, ' '), " ");
}

// libpq would take the rest of such a password for the host's or the database's name, and print it.
bool has_stray_at_sign(std::string_view conninfo) {
    if (!starts_with_any(conninfo, {"postgres://", "postgresql://"})) {
        return false;
    }
    const std::string_view rest = conninfo.substr(conninfo.find("//") + 2);
    const size_t last = rest.rfind('@');
    return last != std::string_view::npos && rest.find_first_of("@/?") != last;
}

Result<> check_form(const std::string &conninfo) {
    const bool is_bare_name = conninfo.find_first_of("=:@/ ") == std::string::npos;
    PQconninfoOption *options = PQconninfoParse(conninfo.c_str(), nullptr); // its message would quote the text
    PQconninfoFree(options);
    if ((options == nullptr && !is_bare_name) || has_stray_at_sign(conninfo)) {
        return fail_as(EINVAL, "the database's address is like neither `host=db dbname=bulkhead user=me` nor "
                               "postgresql://me@db/bulkhead, in which a password needs %40 for @ and %2F for /");
    }
    return {};
}

Result<std::chrono::seconds> chosen_timeout(std::chrono::seconds usual) {
    const char *text = getenv("BULKHEAD_FLEET_TIMEOUT");
    auto timeout = text != nullptr && *text != '\0' ? parse_duration(text) : usual;
    if (!timeout || *timeout <= std::chrono::seconds() || *timeout > std::chrono::days(1)) {
        return fail_as(EINVAL, "BULKHEAD_FLEET_TIMEOUT must be a length of time from 1s to 1d, like 5m");
    }
    return timeout;
}

} // namespace

constexpr denials::Time epoch = std::chrono::sys_days(std::chrono::year(2000) / 1 / 1);

std::string as_bigint(int64_t number) {
    const uint64_t bytes = htobe64(number);
    return {reinterpret_cast<const char *>(&bytes), sizeof(bytes)};
}

std::string as_timestamp(denials::Time time) {
    return as_bigint((time - epoch).count());
}

std::string as_boolean(bool value) {
    return {value ? '\1' : '\0'};
}

std::string as_parameter(const denials::Condition::Value &value) {
    if (const auto *number = std::get_if<int64_t>(&value)) {
        return as_bigint(*number);
    }
    const auto *time = std::get_if<denials::Time>(&value);
    return time != nullptr ? as_timestamp(*time) : std::get<std::string>(value);
}

int64_t number_in(std::string_view bytes) {
    uint64_t number = 0;
    for (const unsigned char byte : bytes) {
        number = number << 8 | byte;
    }
    return static_cast<int64_t>(number);
}

denials::Time time_in(std::string_view bytes) {
    return bytes.empty() ? denials::Time() : epoch + std::chrono::microseconds(number_in(bytes));
}

Result<Connection> Connection::open(const std::string &conninfo, std::chrono::seconds timeout) {
    const std::string address(trimmed(conninfo));
    TRY(check_form(address));
    Connection connection;
    connection.timeout_ = TRY(chosen_timeout(timeout));
    // The address overrides what comes before it. With the keepalives, a server that vanishes is noticed.
    const std::array<const char *, 9> keys = {"connect_timeout",  "keepalives_idle",           "keepalives_interval",
                                              "tcp_user_timeout", "fallback_application_name", "sslmode",
                                              "dbname",           "client_encoding",           nullptr};
    const char *tls = getenv("PGSSLMODE") == nullptr ? "verify-full" : nullptr;
    const std::array<const char *, 9> values = {"10",   "30",   "10", "60000", "bulkhead", tls, address.c_str(),
                                                "UTF8", nullptr};
    connection.handle_.reset(PQconnectdbParams(keys.data(), values.data(), 1), PQfinish);
    PGconn *handle = connection.handle_.get();
    if (PQstatus(handle) != CONNECTION_OK || PQsetnonblocking(handle, 1) != 0) {
        const std::string cause = first_line(PQerrorMessage(handle));
        const bool is_unverified =
            cause.find("SSL") != std::string::npos || cause.find("certificate") != std::string::npos;
        return fail("cannot connect to the database: {}{}", cause,
                    is_unverified && address.find("sslmode") == std::string::npos
                        ? "; add sslrootcert=FILE with the server's authority to the address, or sslmode=disable"
                        : "");
    }
    PQsetNoticeProcessor(handle, [](void * /*unused*/, const char * /*notice*/) {}, nullptr);
    return connection;
}

// The server's own timeout comes first, and says more. This one is for a server or a pooler that has hung.
Result<> Connection::wait_for_result() const {
    PGconn *handle = handle_.get();
    const std::chrono::milliseconds patience = timeout_ + std::chrono::seconds(2);
    for (int unsent = 0; (unsent = PQflush(handle)) > 0 || (unsent == 0 && PQisBusy(handle) != 0);) {
        pollfd socket{PQsocket(handle), static_cast<short>(POLLIN | (unsent > 0 ? POLLOUT : 0))};
        if (poll(&socket, 1, static_cast<int>(patience.count())) == 0) {
            return fail("the database has not answered for {} seconds", timeout_.count());
        }
        if (PQconsumeInput(handle) == 0) {
            break; // which the next result reports
        }
    }
    return {};
}

Result<> Connection::read_results(bool was_sent, const std::function<void(const Row &)> &visit) const {
    PGconn *handle = handle_.get();
    if (!was_sent) {
        return fail("the connection to the database is lost: {}", first_line(PQerrorMessage(handle)));
    }
    PQsetSingleRowMode(handle);
    Result<> outcome;
    Row row;
    while (true) {
        TRY(wait_for_result());
        const std::unique_ptr<PGresult, void (*)(PGresult *)> result{PQgetResult(handle), PQclear};
        if (!result) {
            return outcome;
        }
        const ExecStatusType status = PQresultStatus(result.get());
        if (status == PGRES_SINGLE_TUPLE) {
            row.clear();
            for (int column = 0; column < PQnfields(result.get()); column++) {
                row.emplace_back(PQgetvalue(result.get(), 0, column), PQgetlength(result.get(), 0, column));
            }
            visit(row);
        } else if (status == PGRES_FATAL_ERROR && outcome) {
            const char *state = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
            const std::string cause = first_line(PQresultErrorField(result.get(), PG_DIAG_MESSAGE_PRIMARY));
            if (state == nullptr) {
                outcome = fail("the connection to the database is lost: {}", first_line(PQerrorMessage(handle)));
            } else if (std::string_view(state) == "42501") {
                outcome =
                    fail("the database's role {} lacks a right ({}); the manual's page on the fleet has the grants",
                         quote(PQuser(handle)), cause);
            } else {
                const bool is_for_a_value = starts_with_any(state, {"22", "23", "54"}); // data, constraints, limits
                outcome = fail_as(is_for_a_value ? EDOM : 0, "the database refuses: {}", cause);
            }
        }
    }
}

// A client that vanishes in a transaction would keep its locks, and its session of a pool.
Result<> Connection::begin(std::string_view mode) const {
    const std::string statements = fmt::format("BEGIN {0}; SET LOCAL statement_timeout = '{1}s'; "
                                               "SET LOCAL idle_in_transaction_session_timeout = '{1}s'",
                                               mode, timeout_.count());
    return read_results(PQsendQuery(handle_.get(), statements.c_str()) == 1, [](const Row & /*row*/) {});
}

Result<> Connection::exchange(const std::function<int()> &send, const std::function<void(const Row &)> &visit) const {
    if (PQtransactionStatus(handle_.get()) != PQTRANS_IDLE) {
        return read_results(send() == 1, visit);
    }
    TRY(begin());
    Result<> result = read_results(send() == 1, visit);
    if (!result && result.error().code != EDOM) { // after which the connection is of no further use
        return result;
    }
    TRY(run("COMMIT")); // which rolls back after an error
    return result;
}

Result<> Connection::run(const std::string &statements) const {
    return exchange([&] { return PQsendQuery(handle_.get(), statements.c_str()); }, [](const Row & /*row*/) {});
}

Result<> Connection::query(const std::string &statement, const Parameters &parameters,
                           const std::function<void(const Row &)> &visit) const {
    constexpr int binary = 1;
    std::vector<const char *> values;
    std::vector<int> sizes;
    for (const std::string &parameter : parameters) {
        values.push_back(parameter.data());
        sizes.push_back(static_cast<int>(parameter.size()));
    }
    const std::vector<int> formats(parameters.size(), binary);
    const auto send = [&] {
        return PQsendQueryParams(handle_.get(), statement.c_str(), static_cast<int>(values.size()), nullptr,
                                 values.data(), sizes.data(), formats.data(), binary);
    };
    return exchange(send, visit);
}

Result<std::string> Connection::value(const std::string &statement, const Parameters &parameters) const {
    std::string first;
    TRY(query(statement, parameters, [&](const Row &row) { first = row.at(0); }));
    return first;
}

} // namespace bulkhead::fleet
