#include "migrate/map.h"

#include "base/text.h"
#include "policy/format/project.h"

#include <csv.h>

#include <algorithm>

namespace bulkhead::migrate {
namespace {

using Rows = std::vector<std::vector<std::string>>;

Result<Rows> rows_of(std::string_view text, char separator, const std::string &file) {
    const auto on_field = [](void *bytes, size_t size, void *rows) {
        static_cast<Rows *>(rows)->back().emplace_back(trimmed({static_cast<const char *>(bytes), size}));
    };
    const auto on_row = [](int /*end*/, void *rows) { static_cast<Rows *>(rows)->emplace_back(); };
    Rows rows(1);
    csv_parser parser{};
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser, separator);
    csv_set_space_func(&parser, [](unsigned char byte) { return byte == ' ' ? 1 : 0; });
    const bool is_whole = csv_parse(&parser, text.data(), text.size(), on_field, on_row, &rows) == text.size() &&
                          csv_fini(&parser, on_field, on_row, &rows) == 0;
    csv_free(&parser);
    return is_whole ? Result<Rows>(std::move(rows))
                    : fail("{}: row {}: a quote is stray or not closed", inert(file), rows.size());
}

// "Session ID" is session_id.
std::string heading_of(std::string text) {
    std::erase_if(text, [](unsigned char byte) { return std::isalnum(byte) == 0; });
    std::ranges::transform(text, text.begin(), tolower);
    return text;
}

// An empty row, or the rule and the count that psql prints around a table.
bool is_filler(const std::vector<std::string> &row) {
    return std::ranges::all_of(row, &std::string::empty) ||
           (row.size() == 1 &&
            (row[0].find_first_not_of("-+") == std::string::npos || row[0].ends_with(" rows)") || row[0] == "(1 row)"));
}

Result<SessionMap> map_of(const Rows &rows, size_t header, size_t session_at, size_t project_at,
                          const std::string &file) {
    SessionMap map;
    for (size_t index = header + 1; index < rows.size(); index++) {
        const auto &row = rows[index];
        if (is_filler(row)) {
            continue;
        }
        const std::string where = fmt::format("{}: row {}", inert(file), index + 1);
        if (row.size() <= std::max(session_at, project_at) ||
            std::any_of(row.begin() + static_cast<ptrdiff_t>(std::min(row.size(), rows[header].size())), row.end(),
                        [](const auto &field) { return !field.empty(); })) {
            return fail("{} has {} fields, and the header {}", where, row.size(), rows[header].size());
        }
        const std::string session = row[session_at].substr(0, row[session_at].find_last_not_of('/') + 1);
        const std::string project = row[project_at] == "NULL" || row[project_at] == "\\N" ? "" : row[project_at];
        if (session.empty() || session == "." || session == ".." || session.find('/') != std::string::npos) {
            return fail("{}: the session {} is not the name of a directory", where, inert(row[session_at]));
        }
        if (!project.empty() && !policy::is_valid_name(project)) {
            return fail("{}: {} is not a valid name for a project", where, inert(project));
        }
        if (const auto &first = map.emplace(session, project).first->second; first != project) {
            return fail("{}: the session {} is mapped to two projects, {} and {}", where, inert(session), inert(first),
                        inert(project));
        }
    }
    if (std::ranges::all_of(map, [](const auto &row) { return row.second.empty(); })) {
        return fail("{} gives no session a project", inert(file));
    }
    return map;
}

} // namespace

Result<SessionMap> parse_map(std::string_view text, const std::string &file) {
    if (text.find('\0') != std::string_view::npos) {
        return fail("{} is not UTF-8 text; save it as CSV UTF-8", inert(file));
    }
    text.remove_prefix(text.starts_with("\ufeff") ? 3 : 0);
    std::optional<Error> error;
    for (const char separator : {',', ';', '\t', '|'}) {
        const auto rows = rows_of(text, separator, file);
        error = error || rows ? error : rows.error();
        for (size_t header = 0; rows && header < rows->size(); header++) {
            std::vector<std::string> names;
            std::ranges::transform((*rows)[header], std::back_inserter(names), heading_of);
            const auto sessions = std::ranges::count(names, "sessionid");
            const auto projects = std::ranges::count(names, "projectid");
            if (sessions != 0 && projects != 0) {
                const auto place = [&](const char *name) { return std::ranges::find(names, name) - names.begin(); };
                return sessions + projects > 2 ? fail("{}: the header has session_id or project_id twice", inert(file))
                                               : map_of(*rows, header, place("sessionid"), place("projectid"), file);
            }
            // Only empty rows and a spreadsheet's "sep=;" may come before it.
            if (!is_filler((*rows)[header]) && !(*rows)[header][0].starts_with("sep=")) {
                break;
            }
        }
    }
    return error ? Failure(*error)
                 : fail("{}: the first row must name the columns session_id and project_id", inert(file));
}

} // namespace bulkhead::migrate
