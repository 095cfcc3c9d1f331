// Owners for SQLite's handles. An error's code is EBADMSG where the file is damaged.
#pragma once

#include "base/text.h"
#include "denials/filter.h"

#include <memory>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace bulkhead::denials {

using Values = std::vector<std::variant<int64_t, std::string_view>>;

int64_t number_of(Time time); // as a store has it

class Statement {
  public:
    // The values must outlive the steps.
    void start(const Values &values);
    Result<bool> step(); // whether there is a row
    Result<> run(const Values &values);

    [[nodiscard]] int64_t number(int column) const;
    [[nodiscard]] std::string text(int column) const;

  private:
    friend class Database;
    std::shared_ptr<sqlite3_stmt> handle_;
};

class Database {
  public:
    static Result<Database> open(const std::string &path, bool is_writable);

    Result<Statement> prepare(const std::string &sql, const Values &values = {}) const;
    Result<Statement> select(const std::string &sql, const Condition &condition) const; // which must outlive the steps
    Result<> run(const std::string &sql, const Values &values = {}) const;
    Result<> run_script(const std::string &statements) const;
    Result<Database> temporary_copy() const;
    Result<int64_t> number(const std::string &sql, const Values &values = {}) const; // 0 without a row

    [[nodiscard]] Result<int64_t> size() const; // in bytes, without the pages that are free
    // Commits what `work` has done, or else rolls it back.
    Result<> transaction(const std::function<Result<>()> &work) const;

    // A reader who may not write the directory cannot open the database without them.
    void keep_log_files() const;

    [[nodiscard]] int64_t changes() const;
    [[nodiscard]] int64_t last_id() const;

  private:
    std::shared_ptr<sqlite3> handle_;
};

// Puts the store's path before an error.
template <typename T> Result<T> naming_store(const std::string &path, Result<T> result) {
    return result ? std::move(result) : Failure(with_context("the store " + quote(path), std::move(result.error())));
}

} // namespace bulkhead::denials
