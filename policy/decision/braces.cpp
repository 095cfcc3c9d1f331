#include "policy/decision/braces.h"

#include "base/text.h"

#include <algorithm>
#include <utility>

namespace bulkhead::policy {
namespace {

// The length of the ${VARIABLE} at the start of the text, or 0.
size_t size_of_variable(std::string_view text) {
    const size_t end = text.starts_with("${") ? text.find('}') : std::string_view::npos;
    return end == std::string_view::npos ? 0 : end + 1;
}

// Checks every group, and counts the expansions without building them.
Result<> check_braces(std::string_view text) {
    struct Group {
        size_t start = 0;
        size_t earlier = 0; // expansions of its finished alternatives
        size_t current = 1; // expansions of the alternative being read
    };
    const std::string syntax = masked(text);
    constexpr std::string_view as_name = R"(write \{ and \} for braces in a name)";
    std::vector<Group> open(1);
    for (size_t at = 0; at < syntax.size(); at++) {
        if (syntax[at] == '{') {
            open.push_back({at});
        } else if (syntax[at] == ',' && open.size() > 1) {
            open.back().earlier += std::exchange(open.back().current, 1);
        } else if (syntax[at] == '}' && open.size() == 1) {
            return fail("{} has a }} with no {{; write a group as {{a,b}}, or {}", quote(text), as_name);
        } else if (syntax[at] == '}') {
            const Group group = open.back();
            if (group.earlier == 0) {
                return fail("{} is no list of alternatives; write each of them, as in {{1,2,3}}, or {}",
                            quote(text.substr(group.start, at + 1 - group.start)), as_name);
            }
            open.pop_back();
            open.back().current *= group.earlier + group.current;
        }
        if (open.back().earlier + open.back().current > max_alternatives) {
            return fail("the braces give more than {} alternatives", max_alternatives);
        }
        const bool starts_alternative = syntax[at] == '{' || (syntax[at] == ',' && open.size() > 1);
        const std::string_view next = std::string_view(syntax).substr(at + 1);
        if ((starts_alternative && next.starts_with(' ')) ||
            (open.size() > 1 && syntax[at] == ' ' && starts_with_any(next, {",", "}"}))) {
            return fail("{} has a stray space in its braces; write them as {{a,b}}", quote(text));
        }
    }
    return open.size() == 1
               ? Result<>()
               : fail("{} has a {{ with no }}; write a group as {{a,b}}, in quotes, or {}", quote(text), as_name);
}

void add_alternatives(const std::string &text, std::vector<std::string> &texts) {
    const std::string syntax = masked(text);
    const size_t start = syntax.find('{');
    if (start == std::string::npos) {
        if (std::ranges::count(texts, text) == 0) {
            texts.push_back(text);
        }
        return;
    }
    std::vector<size_t> bounds = {start}; // the group's braces, and its own commas
    for (size_t at = start + 1, depth = 1; depth > 0 && at < syntax.size(); at++) {
        depth += syntax[at] == '{' ? 1 : 0;
        depth -= syntax[at] == '}' ? 1 : 0;
        if (depth == 0 || (depth == 1 && syntax[at] == ',')) {
            bounds.push_back(at);
        }
    }
    for (size_t index = 1; index < bounds.size(); index++) {
        const size_t from = bounds[index - 1] + 1;
        add_alternatives(
            text.substr(0, start) + text.substr(from, bounds[index] - from) + text.substr(bounds.back() + 1), texts);
    }
}

} // namespace

bool starts_with_escape(std::string_view text) {
    return text.size() > 1 && text[0] == '\\' && text[1] != '.' && text[1] != '/' &&
           (text[1] == ' ' || std::ispunct(static_cast<unsigned char>(text[1])) != 0);
}

std::string masked(std::string_view text) {
    std::string syntax(text);
    for (size_t at = 0; at < text.size();) {
        const size_t size = starts_with_escape(text.substr(at)) ? 2 : size_of_variable(text.substr(at));
        syntax.replace(at, size, size, '_');
        at += std::max<size_t>(size, 1);
    }
    return syntax;
}

std::string unescaped(std::string_view text) {
    std::string plain;
    for (size_t at = 0; at < text.size(); at++) {
        at += starts_with_escape(text.substr(at)) ? 1 : 0;
        plain += text[at];
    }
    return plain;
}

std::string escaped(std::string_view text) {
    std::string result;
    for (size_t at = 0; at < text.size();) {
        const size_t variable = size_of_variable(text.substr(at));
        if (variable == 0 && std::string_view("\\*?[]{}()!$|^, ").find(text[at]) != std::string_view::npos) {
            result += '\\';
        }
        const size_t size = std::max<size_t>(variable, 1);
        result += text.substr(at, size);
        at += size;
    }
    return result;
}

Result<std::vector<std::string>> expand_braces(std::string_view text) {
    TRY(check_braces(text));
    std::vector<std::string> texts;
    add_alternatives(std::string(text), texts);
    return texts;
}

} // namespace bulkhead::policy
