#include "policy/decision/glob.h"

#include "base/text.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

namespace bulkhead::policy {
namespace {

void fill_class(const std::string &expression, __u8 *bits) {
    for (unsigned byte = 1; byte < 256; byte++) {
        const std::array<char, 2> text = {static_cast<char>(byte), 0};
        if (fnmatch(expression.c_str(), text.data(), FNM_NOESCAPE) == 0) {
            bits[byte / 8] |= 1U << (byte % 8);
        }
    }
}

// As in [[:digit:]], whose first `]` does not end it.
bool has_named_class(const std::string &expression) {
    return std::ranges::any_of(std::array{"[:", "[.", "[="},
                               [&](const char *start) { return expression.find(start, 1) != std::string::npos; });
}

} // namespace

// A backslash is an ordinary byte, because systemd's names are full of them.
Result<bh_glob> compile_glob(std::string_view glob) {
    if (glob.size() >= BH_GLOB_TOKENS) {
        return fail("a pattern has {} bytes; the limit is {}", glob.size(), BH_GLOB_TOKENS - 1);
    }
    bh_glob pattern{};
    int classes = 0;
    for (size_t at = 0, count = 0; at < glob.size(); at++) {
        __u16 &token = pattern.tokens[count++];
        if (glob[at] == '*' || glob[at] == '?') {
            token = glob[at] == '*' ? BH_TOKEN_STAR : BH_TOKEN_ANY;
        } else if (glob[at] != '[') {
            token = static_cast<unsigned char>(glob[at]);
        } else {
            const size_t end = glob.find(']', at + (glob.find_first_of("!^", at) == at + 1 ? 3 : 2));
            const std::string expression(glob.substr(at, end - at + 1));
            if (end == std::string_view::npos || classes == BH_GLOB_CLASSES || has_named_class(expression)) {
                return fail("{}: a pattern takes up to {} classes, each like [a-z0-9]", quote(glob),
                            int{BH_GLOB_CLASSES});
            }
            fill_class(expression, pattern.classes[classes]);
            token = BH_TOKEN_CLASS + classes++;
            at = end;
        }
    }
    return pattern;
}

// Most names differ from a glob in its first byte, or in its last.
bool glob_matches(const std::string &glob, std::string_view name) {
    const auto may_match = [](char wanted, char given) {
        return wanted == given || wanted == '*' || wanted == '?' || wanted == '[' || wanted == ']';
    };
    return (glob.empty() || name.empty() ||
            (may_match(glob.front(), name.front()) && may_match(glob.back(), name.back()))) &&
           fnmatch(glob.c_str(), std::string(name).c_str(), FNM_NOESCAPE) == 0;
}

} // namespace bulkhead::policy
