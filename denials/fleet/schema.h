// The fleet's schema, and the columns of its rows.
#pragma once

#include "denials/access.h"
#include "denials/fleet/connection.h"

#include <span>

namespace bulkhead::fleet {

enum class Role { reader, writer };

// The one at index N leads from version N to the next, and ends by making bulkhead.version() return that.
std::span<const char *const> released_migrations();

// Connects, and refuses a later release's schema. A writer migrates an earlier one, or makes it if there is none.
Result<Connection> open_database(const std::string &conninfo, Role role,
                                 std::span<const char *const> migrations = released_migrations());

std::string denial_columns();
std::string as_json(std::span<const denials::Denial> rows); // for json_populate_recordset()
denials::Denial denial_in(const Row &row);

std::string as_json(std::span<const denials::Access> rows);
denials::Access access_in(const Row &row); // of access_columns()

// For a column of text, which holds nothing else.
std::string as_utf8(const std::string &text);

} // namespace bulkhead::fleet
