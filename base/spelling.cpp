#include "base/spelling.h"

#include "base/text.h"

#include <algorithm>
#include <numeric>

namespace bulkhead {
namespace {

constexpr size_t max_edit_distance = 3;

// How many letters must be added, dropped, replaced or swapped with a neighbour.
size_t edit_distance(std::string_view typed, std::string_view word) {
    std::vector<size_t> row(word.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    std::vector<size_t> above = row;
    std::vector<size_t> two_above = row;
    for (size_t i = 1; i <= typed.size(); i++) {
        two_above.swap(above);
        above.swap(row);
        row[0] = i;
        for (size_t j = 1; j <= word.size(); j++) {
            const bool is_same =
                tolower(static_cast<unsigned char>(typed[i - 1])) == tolower(static_cast<unsigned char>(word[j - 1]));
            row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (is_same ? 0 : 1)});
            if (i > 1 && j > 1 && typed[i - 1] == word[j - 2] && typed[i - 2] == word[j - 1]) {
                row[j] = std::min(row[j], two_above[j - 2] + 1);
            }
        }
    }
    return row.back();
}

} // namespace

std::string spelling_hint(std::string_view typed, const std::vector<std::string> &known) {
    const size_t letters = typed.size() - std::min(typed.size(), typed.find_first_not_of('-'));
    size_t best_distance = std::min(max_edit_distance, letters / 3) + 1;
    std::string hint;
    for (const std::string &word : known) {
        if (std::max(typed.size(), word.size()) - std::min(typed.size(), word.size()) >= best_distance) {
            continue;
        }
        if (const size_t distance = edit_distance(typed, word); distance < best_distance) {
            best_distance = distance;
            hint = "; did you mean " + quote(word) + "?";
        }
    }
    return hint;
}

} // namespace bulkhead
