#include "cli/spreadsheet.h"

#include "base/text.h"

#include <csv.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace bulkhead::cli {
namespace {

// What a spreadsheet would convert: anything but a path or a word, and a word like MARCH1, sep-25 or TRUE.
bool may_be_converted(const std::string &text) {
    if (text.starts_with('/') || text.starts_with('"')) {
        return false;
    }
    const std::string word = in_lower_case(text);
    const bool is_like_date =
        std::ranges::any_of(word, isdigit) &&
        starts_with_any(word, {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"});
    return std::isalpha(static_cast<unsigned char>(text[0])) == 0 || is_like_date || word == "true" || word == "false";
}

std::string cell_of(const std::string &key, const Json &value) {
    if (!value.is_string()) {
        return value.is_null() ? "" : value.dump();
    }
    std::string text = quote(value.get<std::string>());
    // These read the same as a number or a date.
    const bool is_exact = key == "time" || key == "day" || (text[0] > '0' && to_integer<uint32_t>(text));
    return !is_exact && may_be_converted(text) ? "'" + text : text;
}

void print_cells(const std::vector<std::string> &cells) {
    for (const std::string &text : cells) {
        if (!text.empty()) {
            csv_fwrite(stdout, text.data(), text.size());
        }
        fputs(&text == &cells.back() ? "\r\n" : ",", stdout);
    }
}

} // namespace

void Spreadsheet::print_heads(const std::vector<std::string> &heads) {
    fputs("\ufeff", stdout); // or Excel does not read it as UTF-8
    print_cells(heads);
    has_heads_ = true;
}

void Spreadsheet::print(const Json &object) {
    std::vector<std::string> heads;
    std::vector<std::string> cells;
    for (const auto &[key, value] : object.items()) {
        heads.push_back(key);
        cells.push_back(cell_of(key, value));
    }
    if (!has_heads_) {
        print_heads(heads);
    }
    print_cells(cells);
}

} // namespace bulkhead::cli
