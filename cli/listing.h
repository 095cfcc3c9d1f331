// What `denials` and `accesses` have in common: the flags that choose rows, and the counts of --by.
#pragma once

#include "cli/fleet_address.h"
#include "cli/folders.h"
#include "cli/output.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {

inline constexpr size_t rows_per_part = 10'000; // of a table, which is printed a part at a time

struct ListingFlags {
    Folders folders;
    denials::Filter filter; // those of its fields that need no parsing
    std::string path, since, until, user;
    std::vector<std::string> by;
    bool json = false;
    FleetAddress fleet;

    struct Added {
        Option json, state, by, fleet;
    };
    Added add_options(Command &command);

    // `fields` are those that --by may name.
    Result<denials::Filter> parse(const std::vector<std::string> &fields) const;
};

// A mistyped name must not read as "there were none". A project that is gone is still known by its `rows`, so `has_any`
// is asked whether a filter matches one.
Result<> check_project_names(const ListingFlags &flags, std::string_view rows,
                             const std::function<Result<bool>(const denials::Filter &)> &has_any);

class Counts {
  public:
    explicit Counts(std::vector<std::string> fields) : fields_(std::move(fields)) {}

    void add(const std::function<Json(const std::string &field)> &value_of, int64_t count);

    // Both have the largest first.
    [[nodiscard]] std::vector<Json> objects() const;
    [[nodiscard]] Rows table() const;

  private:
    std::vector<std::string> fields_;
    std::map<std::vector<Json>, int64_t> groups_;
};

} // namespace bulkhead::cli
