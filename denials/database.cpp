#include "denials/database.h"

#include <sqlite3.h>

namespace bulkhead::denials {
namespace {

Failure failure_of(sqlite3 *handle) {
    const int code = sqlite3_errcode(handle);
    return Failure(Error{sqlite3_errmsg(handle), code == SQLITE_CORRUPT || code == SQLITE_NOTADB ? EBADMSG : EIO});
}

} // namespace

int64_t number_of(Time time) {
    return time.time_since_epoch().count();
}

void Statement::start(const Values &values) {
    sqlite3_reset(handle_.get());
    int index = 0;
    for (const auto &value : values) {
        if (const auto *text = std::get_if<std::string_view>(&value)) {
            sqlite3_bind_text(handle_.get(), ++index, text->empty() ? "" : text->data(), static_cast<int>(text->size()),
                              SQLITE_STATIC);
        } else {
            sqlite3_bind_int64(handle_.get(), ++index, std::get<int64_t>(value));
        }
    }
}

Result<bool> Statement::step() {
    const int status = sqlite3_step(handle_.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) {
        return failure_of(sqlite3_db_handle(handle_.get()));
    }
    return status == SQLITE_ROW;
}

Result<> Statement::run(const Values &values) {
    start(values);
    while (TRY(step())) {
    }
    return {};
}

int64_t Statement::number(int column) const {
    return sqlite3_column_int64(handle_.get(), column);
}

std::string Statement::text(int column) const {
    const auto *bytes = static_cast<const char *>(sqlite3_column_blob(handle_.get(), column));
    return {bytes, bytes + sqlite3_column_bytes(handle_.get(), column)};
}

Result<Database> Database::open(const std::string &path, bool is_writable) {
    sqlite3 *handle = nullptr;
    const int status =
        sqlite3_open_v2(path.c_str(), &handle,
                        is_writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY, nullptr);
    Database database;
    database.handle_.reset(handle, sqlite3_close_v2);
    if (status != SQLITE_OK) {
        return fail_with(sqlite3_system_errno(handle), "cannot open it");
    }
    sqlite3_busy_timeout(handle, 1000);
    return database;
}

Result<Statement> Database::prepare(const std::string &sql, const Values &values) const {
    sqlite3_stmt *handle = nullptr;
    if (sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &handle, nullptr) != SQLITE_OK) {
        return failure_of(handle_.get());
    }
    Statement statement;
    statement.handle_.reset(handle, sqlite3_finalize);
    statement.start(values);
    return statement;
}

// SQLite numbers the placeholders like $1 in the order in which they first appear, and those like ?1 by their number.
Result<Statement> Database::select(const std::string &sql, const Condition &condition) const {
    Values values;
    for (const Condition::Value &value : condition.values) {
        if (const auto *text = std::get_if<std::string>(&value)) {
            values.emplace_back(*text);
        } else {
            values.emplace_back(std::holds_alternative<Time>(value) ? number_of(std::get<Time>(value))
                                                                    : std::get<int64_t>(value));
        }
    }
    return prepare(replaced(sql, "$", "?"), values);
}

Result<> Database::run(const std::string &sql, const Values &values) const {
    return TRY(prepare(sql)).run(values);
}

Result<> Database::run_script(const std::string &statements) const {
    const int status = sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr);
    return status == SQLITE_OK ? Result<>() : failure_of(handle_.get());
}

Result<Database> Database::temporary_copy() const {
    Database copy = TRY(open("", true));
    sqlite3_backup *backup = sqlite3_backup_init(copy.handle_.get(), "main", handle_.get(), "main");
    const bool is_copied = backup != nullptr && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
    if (sqlite3_backup_finish(backup) != SQLITE_OK || !is_copied) {
        return failure_of(copy.handle_.get());
    }
    return copy;
}

Result<int64_t> Database::number(const std::string &sql, const Values &values) const {
    Statement statement = TRY(prepare(sql, values));
    return TRY(statement.step()) ? statement.number(0) : 0;
}

Result<int64_t> Database::size() const {
    return number("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
                  "pragma_page_size");
}

Result<> Database::transaction(const std::function<Result<>()> &work) const {
    TRY(run("BEGIN IMMEDIATE"));
    Result<> result = work();
    result = result ? run("COMMIT") : result;
    if (!result) {
        static_cast<void>(run("ROLLBACK")); // some errors have done it
    }
    return result;
}

void Database::keep_log_files() const {
    int is_kept = 1;
    sqlite3_file_control(handle_.get(), nullptr, SQLITE_FCNTL_PERSIST_WAL, &is_kept);
}

int64_t Database::changes() const {
    return sqlite3_changes(handle_.get());
}

int64_t Database::last_id() const {
    return sqlite3_last_insert_rowid(handle_.get());
}

} // namespace bulkhead::denials
