// Converts between the text of a rule, as a user writes it, and its entries.
#include "base/text.h"
#include "policy/decision/braces.h"
#include "policy/decision/misspellings.h"
#include "policy/decision/patterns.h"

#include <algorithm>
#include <climits>

namespace bulkhead::policy {
namespace {

using MakePlain = std::function<Result<std::string>(std::string_view)>;

// A misspelled grant only grants less, so a grant's text is taken literally. But read_only can also restrict.
bool has_syntax(Kind kind, std::string_view text) {
    if (kind == Kind::read_only) {
        return text.find('*') != std::string_view::npos ||
               text.find('}', text.find(',', text.find('{'))) != std::string_view::npos;
    }
    return kind == Kind::deny || kind == Kind::no_execute || kind == Kind::no_write || kind == Kind::except;
}

// A compiled glob has no escapes, so a wildcard that stands for itself becomes a class.
std::string with_classes_for_escapes(std::string_view name) {
    std::string glob;
    for (size_t at = 0; at < name.size(); at++) {
        const bool is_escaped = starts_with_escape(name.substr(at));
        const char byte = name[at += is_escaped ? 1 : 0];
        glob +=
            is_escaped && (byte == '*' || byte == '?' || byte == '[') ? std::string{'[', byte, ']'} : std::string{byte};
    }
    return glob;
}

// `text` is one expansion of the braces in `written`, to which the advice in errors refers.
Result<std::string> parse_alternative(std::string_view text, std::string_view written, const MakePlain &plain) {
    const std::string syntax = masked(text);
    const size_t stars = fmt::format("/{}/", syntax).find("/**/");
    if (stars == std::string::npos) {
        TRY(check_components(text, stars, written));
        return plain(unescaped(text));
    }
    TRY(check_components(text, stars + 2, written));
    const std::string directory = TRY(plain(stars == 0 ? "." : unescaped(text.substr(0, stars))));
    auto path = parse_path_or_pattern(with_classes_for_escapes(text.substr(stars)), true,
                                      [&](std::string_view /*none*/) { return Result<std::string>(directory); });
    if (const std::string better = path ? "" : nearest_spelling(written); !path && better != written) {
        return fail("{}; write {}", path.error().message, quote(better));
    }
    return path;
}

Result<std::vector<std::string>> parse_restriction(std::string_view text, const MakePlain &plain) {
    if (text.size() >= PATH_MAX) {
        return fail("a path has {} bytes; the limit is {}", text.size(), PATH_MAX - 1);
    }
    TRY(check_foreign_syntax(text));
    std::vector<std::string> paths = TRY(expand_braces(text));
    for (std::string &each : paths) {
        const bool has_same_names = std::ranges::count(each, '/') == std::ranges::count(text, '/');
        each = TRY(parse_alternative(each, has_same_names ? text : each, plain));
    }
    return paths;
}

std::string escaped_glob(std::string_view glob) {
    std::string text;
    for (size_t at = 0; at < glob.size(); at++) {
        if (glob[at] == '[') {
            const size_t end = glob.find(']', at + (glob.find_first_of("!^", at) == at + 1 ? 3 : 2));
            text += glob.substr(at, end - at + 1);
            at = std::min(end, glob.size());
        } else {
            text += glob[at] == '*' || glob[at] == '?' ? std::string{glob[at]} : escaped(glob.substr(at, 1));
        }
    }
    return text;
}

} // namespace

Result<Entries> parse_entries(Kind kind, std::string_view text, const Origin &origin, const MakePlain &plain) {
    if (!has_syntax(kind, text)) {
        return Entries{{kind, TRY(parse_path_or_pattern(text, false, plain)), origin}};
    }
    // A `plain` that expands variables refuses one without a name.
    if (text.find("${") != std::string_view::npos && plain("/${}")) {
        return fail("only a file has variables; leave it to the shell, in double quotes");
    }
    Entries entries;
    for (std::string &path : TRY(parse_restriction(text, plain))) {
        if (kind == Kind::except && !is_pattern(path)) {
            return fail("except takes patterns; write {}, or grant that one path under read_only or read_write",
                        quote(child_of(parent_of(path), fmt::format("**/{}", name_of(path)))));
        }
        entries.push_back({kind, std::move(path), origin});
    }
    return entries;
}

std::string written_form(Kind kind, std::string_view path) {
    std::string text = spelled(path);
    if (!has_syntax(kind, text) ||
        parse_restriction(text, normal_path).value_or(std::vector<std::string>()) == std::vector{std::string(path)}) {
        return text;
    }
    const std::string place = escaped(place_of(path));
    return is_pattern(path) ? child_of(place, "**/" + escaped_glob(path.substr(path.find("//") + 2))) : place;
}

} // namespace bulkhead::policy
