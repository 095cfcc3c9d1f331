#include "policy/decision/misspellings.h"

#include "base/text.h"
#include "policy/decision/braces.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_";

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != npos; });
}

// [id], [...slug] or [[...slug]], as web frameworks name directories.
bool is_bracketed_word(std::string_view name) {
    const size_t start = name.find_first_not_of("[.");
    const size_t end = name.find_last_not_of(']') + 1;
    return name.starts_with('[') && name.ends_with(']') && start < end && end - start > 1 &&
           std::isalpha(static_cast<unsigned char>(name[start])) != 0 &&
           std::ranges::all_of(name.substr(start, end - start),
                               [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; });
}

bool has_wildcard(std::string_view name) {
    const std::string syntax = masked(name);
    return has_any(syntax, {"*", "?"}) || (syntax.find(']', syntax.find('[')) != npos && !is_bracketed_word(syntax));
}

Failure as_regular_expression(std::string_view text) {
    return fail("{} looks like a regular expression; write a glob, as in DIR/**/*.pem, or put a backslash before each "
                "^, $ or + of a name",
                quote(text));
}

Result<> check_backslashes(std::string_view text, std::string_view syntax) {
    for (size_t at = syntax.find('\\'); at != npos; at = syntax.find('\\', at + 1)) {
        const std::string_view rest = syntax.substr(at + 1);
        if (rest.starts_with('.')) {
            return as_regular_expression(text);
        }
        const bool is_hex = rest.size() > 2 && rest[0] == 'x' && rest.find_first_not_of("0123456789abcdef", 1) > 2;
        if (!is_hex) { // systemd writes \xNN in its names
            return fail(R"({} has a backslash that escapes nothing; write / between names, and \\ for a backslash)",
                        quote(text));
        }
    }
    return {};
}

// $HOME and $(pwd), but not $id.tsx or Outer$Inner.class.
Result<> check_dollars(std::string_view text, std::string_view syntax) {
    for (size_t at = syntax.find('$'); at != npos; at = syntax.find('$', at + 1)) {
        const std::string_view rest = text.substr(at + 1);
        const std::string_view name = rest.substr(0, rest.find_first_not_of(capitals));
        if (rest.starts_with('(')) {
            return fail("{} has a command, which nothing runs; write the path, or ${{WORKDIR}}", quote(text));
        }
        if (name.size() > 1) {
            return fail(
                R"(${} is not expanded; write ${{{}}} in a file, leave it to the shell in a flag, or write \$ for a )"
                "dollar sign",
                name, name == "PWD" ? "WORKDIR" : name);
        }
    }
    return {};
}

// `members` lies between the brackets.
Result<> check_class(std::string_view members) {
    if (members.find("[:") != npos || (members.starts_with(':') && members.ends_with(':'))) {
        return fail("classes have no names such as [:digit:]; write ranges, as in [0-9] or [a-zA-Z]");
    }
    if (std::ranges::any_of(members, [](unsigned char byte) { return byte >= 0x80 || byte == '\\'; })) {
        return fail("{} holds an escape or a letter of several bytes, and a class matches one byte; write "
                    "alternatives, as in {{a,b}}",
                    quote(fmt::format("[{}]", members)));
    }
    for (size_t at = members.starts_with('!') || members.starts_with('^') ? 1 : 0; at + 2 < members.size(); at++) {
        if (members[at + 1] == '-' && members[at] > members[at + 2]) {
            return fail("the range {} is empty; write {}", quote(members.substr(at, 3)),
                        quote(std::string{members[at + 2], '-', members[at]}));
        }
        at += members[at + 1] == '-' ? 2 : 0;
    }
    return {};
}

// One component of a pattern's NAME.
Result<> check_glob(std::string_view glob) {
    std::string syntax = masked(glob);
    if (is_bracketed_word(syntax)) {
        return fail("{} would match a name of one letter; write {} for that very name, or alternatives, as in {{a,b}}",
                    quote(glob), quote(escaped(glob)));
    }
    for (size_t at = syntax.find('['); at != npos; at = syntax.find('[', at + 1)) {
        const size_t end = syntax.find(']', at + (syntax.find_first_of("!^", at) == at + 1 ? 3 : 2));
        if (end == npos) {
            return fail(R"({} has a [ with no ]; write classes like [a-z0-9], and \[ for a bracket)", quote(glob));
        }
        TRY(check_class(glob.substr(at + 1, end - at - 1)));
        syntax.replace(at + 1, end - at - 1, end - at - 1, '_');
    }
    if (syntax.starts_with('^') || syntax.ends_with('$') || has_any(syntax, {".+", "]+"})) {
        return as_regular_expression(glob);
    }
    if (has_any(syntax, {",", ";", " *."})) {
        return fail("{} looks like several names; write {{a,b}}, or put a backslash before the separator in a name",
                    quote(glob));
    }
    return {};
}

} // namespace

Result<> check_foreign_syntax(std::string_view text) {
    const std::string syntax = masked(text);
    if (syntax.starts_with('~')) {
        return fail("{} is not an absolute path; use ${{HOME}} for ~ in a file, and $HOME in a flag", quote(text));
    }
    if (has_any(syntax, {"|", "@(", "?(", "*(", "+(", "!("})) {
        return fail(R"({} has a group that only a shell or a regular expression knows; write alternatives as {{a,b}}, )"
                    R"(list what is to be left out under except, or write \( and \| in a name)",
                    quote(text));
    }
    TRY(check_backslashes(text, syntax));
    return check_dollars(text, syntax);
}

Result<> check_components(std::string_view text, size_t name, std::string_view written) {
    for (const std::string &component : split(text, '/')) {
        const std::string syntax = masked(component);
        if (std::isspace(static_cast<unsigned char>(syntax.front())) != 0 ||
            std::isspace(static_cast<unsigned char>(syntax.back())) != 0) {
            return fail("{} has a stray space around a name; write {}, or put a backslash before the space",
                        quote(text), quote(trimmed(component)));
        }
        if (syntax.starts_with('!')) {
            return fail(R"({} negates nothing; list the pattern under except, without the !, or write \! in a name)",
                        quote(text));
        }
    }
    if (std::ranges::any_of(split(text.substr(0, name == npos ? name : name - 2), '/'), has_wildcard)) {
        return fail(
            "{} looks like a glob, and a pattern has the form DIR/**/NAME, where DIR is a plain path; write {}{}",
            quote(written), quote(nearest_spelling(written)),
            has_any(masked(text), {"*"}) ? "" : ", or " + quote(escaped(unescaped(text))) + " for that very name");
    }
    for (const std::string &glob : split(name == npos ? "" : text.substr(name), '/')) {
        TRY(check_glob(glob));
    }
    return {};
}

std::string nearest_spelling(std::string_view text) {
    const std::vector<std::string> components = split(text, '/');
    const auto wild = std::ranges::find_if(components, has_wildcard);
    std::vector<std::string> directory(components.begin(), wild);
    std::vector<std::string> globs;
    for (std::string glob : std::vector(wild, components.end())) {
        for (size_t at = 0; (at = masked(glob).find("**")) != npos;) {
            glob.erase(at, 1);
        }
        if (glob != "*" && glob != "." && glob != "..") { // a rule holds at any depth, and for all beneath a match
            globs.push_back(glob);
        }
    }
    if (!globs.empty()) {
        directory.emplace_back("**");
        directory.insert(directory.end(), globs.end() - (globs.size() > 1 ? 2 : 1), globs.end());
    }
    const std::string spelling = (text.starts_with('/') ? "/" : "") + joined(directory, "/");
    return spelling.empty() ? "." : spelling;
}

} // namespace bulkhead::policy
