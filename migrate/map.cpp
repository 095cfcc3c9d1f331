#include "migrate/map.h"

#include "base/text.h"
#include "policy/format/project.h"

#include <csv.h>

#include <algorithm>
#include <optional>

namespace bulkhead::migrate {
namespace {

constexpr size_t max_columns = 16384; // as in a spreadsheet
constexpr size_t max_title_lines = 100;
constexpr size_t max_header_size = 1 << 20;

using Row = std::vector<std::string>;

// With its line ending.
std::string_view first_line(std::string_view text) {
    const size_t end = text.find_first_of("\r\n");
    return end == std::string_view::npos ? text : text.substr(0, end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
}

// Holds one row at a time, so that columns which nobody reads cost no memory.
class RowReader {
  public:
    RowReader(std::string_view text, char separator) : rest_(text) {
        csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
        csv_set_delim(&parser_, separator);
        csv_set_space_func(&parser_, [](unsigned char byte) { return byte == ' ' ? 1 : 0; });
    }
    RowReader(const RowReader &) = delete;
    RowReader &operator=(const RowReader &) = delete;
    ~RowReader() { csv_free(&parser_); }

    [[nodiscard]] bool is_at_end() const { return rest_.empty(); }

    // Skips empty lines.
    Result<Row> next() {
        has_ended_ = false;
        do {
            const std::string_view line = first_line(rest_);
            rest_.remove_prefix(line.size());
            if (csv_parse(&parser_, line.data(), line.size(), on_field, on_row, this) != line.size() ||
                (rest_.empty() && csv_fini(&parser_, on_field, on_row, this) != 0)) {
                return fail("a quote is stray or not closed");
            }
        } while (!has_ended_ && !rest_.empty());
        if (row_.size() > max_columns) {
            return fail("it has more than {} fields", max_columns);
        }
        return std::exchange(row_, {});
    }

  private:
    static void on_field(void *bytes, size_t size, void *reader) {
        if (Row &row = static_cast<RowReader *>(reader)->row_; row.size() <= max_columns) {
            row.emplace_back(trimmed({static_cast<const char *>(bytes), size}));
        }
    }
    static void on_row(int /*end*/, void *reader) { static_cast<RowReader *>(reader)->has_ended_ = true; }

    csv_parser parser_{};
    std::string_view rest_;
    Row row_;
    bool has_ended_ = false;
};

// "Session ID" is session_id.
std::string heading_of(std::string text) {
    std::erase_if(text, [](unsigned char byte) { return std::isalnum(byte) == 0; });
    std::ranges::transform(text, text.begin(), tolower);
    return text;
}

// An empty row, or the rule and the count that psql prints around a table.
bool is_filler(const Row &row) {
    return std::ranges::all_of(row, &std::string::empty) ||
           (row.size() == 1 &&
            (row[0].find_first_not_of("-+") == std::string::npos || row[0].ends_with(" rows)") || row[0] == "(1 row)"));
}

// Empty unless the field is the name of a directory, with or without a final slash.
std::string session_in(const std::string &field) {
    const std::string name = field.substr(0, field.find_last_not_of('/') + 1);
    return name == "." || name == ".." || name.find('/') != std::string::npos ? "" : name;
}

struct Header {
    char separator;
    size_t columns, session_at, project_at;
};

// None unless the text begins with a row that names both columns.
Result<std::optional<Header>> header_at(std::string_view text, const std::string &file) {
    for (const char separator : {',', ';', '\t', '|'}) {
        Row names = RowReader(text.substr(0, max_header_size), separator).next().value_or(Row());
        std::ranges::transform(names, names.begin(), heading_of);
        const auto sessions = std::ranges::count(names, "sessionid");
        const auto projects = std::ranges::count(names, "projectid");
        if (sessions == 0 || projects == 0) {
            continue;
        }
        if (sessions + projects > 2) {
            return fail("{}: the header has session_id or project_id twice", quote(file));
        }
        const auto column = [&](const char *name) -> size_t { return std::ranges::find(names, name) - names.begin(); };
        return Header{separator, names.size(), column("sessionid"), column("projectid")};
    }
    return std::nullopt;
}

// Sorting a sheet can put its header among the rows. Those above it must not be dropped as if they were a title.
Result<> check_title(const std::vector<std::string_view> &title, const Header &header, const std::string &file,
                     const SessionExists &exists) {
    for (size_t index = 0; index < title.size(); index++) {
        const Row row = RowReader(title[index], header.separator).next().value_or(Row());
        if (row.size() <= std::max(header.session_at, header.project_at)) {
            continue;
        }
        if (const std::string session = session_in(row[header.session_at]); !session.empty() && exists(session)) {
            return fail("{}: row {}: the session {} is above the header; move the header to the top", quote(file),
                        index + 1, quote(session));
        }
    }
    return {};
}

Result<> add_row(const Row &row, const Header &header, SessionMap &map) {
    if (row.size() <= std::max(header.session_at, header.project_at) ||
        !std::all_of(row.begin() + static_cast<ptrdiff_t>(std::min(row.size(), header.columns)), row.end(),
                     std::mem_fn(&std::string::empty))) {
        return fail("it has {} fields, and the header {}", row.size(), header.columns);
    }
    const std::string session = session_in(row[header.session_at]);
    const std::string &written = row[header.project_at];
    const std::string project = written == "NULL" || written == "\\N" ? "" : written;
    if (session.empty()) {
        return fail("the session {} is not the name of a directory", quote(row[header.session_at]));
    }
    if (!project.empty() && !policy::is_valid_name(project)) {
        return fail("{} is not a valid name for a project", quote(project));
    }
    if (const auto &first = map.emplace(session, project).first->second; first != project) {
        return fail("the session {} is mapped to two projects, {} and {}", quote(session), quote(first),
                    quote(project));
    }
    return {};
}

// The text begins with the header, which is the file's row `number`.
Result<SessionMap> parse_table(std::string_view text, const Header &header, size_t number, const std::string &file) {
    SessionMap map;
    RowReader reader(text, header.separator);
    for (bool is_header = true; !reader.is_at_end(); is_header = false, number++) {
        const auto row = reader.next();
        if (row && (is_header || is_filler(*row))) {
            continue;
        }
        if (const auto added = row ? add_row(*row, header, map) : Failure(row.error()); !added) {
            return fail("{}: row {}: {}", quote(file), number, added.error().message);
        }
    }
    if (std::ranges::all_of(map, [](const auto &row) { return row.second.empty(); })) {
        return fail("{} gives no session a project", quote(file));
    }
    return map;
}

} // namespace

Result<SessionMap> parse_map(std::string_view text, const std::string &file, const SessionExists &exists) {
    if (text.size() > max_map_size) {
        return fail("{} is larger than {} MiB, the limit for a map", quote(file), max_map_size >> 20);
    }
    if (text.find('\0') != std::string_view::npos) {
        return fail("{} is not UTF-8 text; save it as CSV UTF-8", quote(file));
    }
    text.remove_prefix(text.starts_with("\ufeff") ? 3 : 0);
    // A title need not be valid CSV, so it is split off line by line.
    for (std::vector<std::string_view> title; !text.empty() && title.size() <= max_title_lines;) {
        if (const auto header = TRY(header_at(text, file))) {
            TRY(check_title(title, *header, file, exists));
            return parse_table(text, *header, title.size() + 1, file);
        }
        text.remove_prefix(title.emplace_back(first_line(text)).size());
    }
    return fail("{}: a header must name the columns session_id and project_id, with at most {} lines above it",
                quote(file), max_title_lines);
}

} // namespace bulkhead::migrate
