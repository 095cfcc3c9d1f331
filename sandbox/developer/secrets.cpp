#include "sandbox/developer/secrets.h"

#include "base/text.h"
#include "policy/decision/environment.h"

#include <algorithm>
#include <deque>

namespace bulkhead::sandbox {
namespace {

constexpr std::string_view scheme_end = "://";
constexpr size_t max_authority_size = 8192; // some registries' tokens have 2,000 bytes

// Joining them with newlines gives the text again.
std::vector<std::string> lines_of(std::string_view text) {
    std::vector<std::string> lines;
    for (size_t start = 0; start <= text.size(); start += lines.back().size() + 1) {
        lines.emplace_back(text.substr(start, text.find('\n', start) - start));
    }
    return lines;
}

Url url_at(std::string_view text, size_t mark) {
    size_t start = mark;
    while (start > 0 && isalnum(static_cast<unsigned char>(text[start - 1])) != 0) {
        start--;
    }
    Url url{.scheme = in_lower_case(text.substr(start, mark - start)), .authority = mark + scheme_end.size()};
    std::string_view word = text.substr(url.authority, max_authority_size);
    word = word.substr(0, std::min(word.find_first_of(" \t\r\n\"'"), word.find(scheme_end)));
    const auto server_in = [&](std::string_view rest) {
        return policy::Destination::parse(rest.substr(0, rest.find_first_of("/?#,|")), url.scheme == "http" ? 80 : 443);
    };
    size_t sign = word.substr(0, word.find('/')).rfind('@');
    if (sign == std::string_view::npos && !server_in(word) && !word.starts_with('/')) {
        sign = word.find('@'); // a password with a slash that should have been escaped
    }
    url.userinfo = word.substr(0, sign == std::string_view::npos ? 0 : sign);
    url.server = server_in(word.substr(sign + 1)).value_or(policy::Destination());
    return url;
}

// pip also takes `key: value`. A line of base64 ends with the sign.
size_t separator_in(std::string_view line) {
    const size_t sign = line.find('=');
    if (sign < line.find(scheme_end) && line.find_first_not_of('=', sign) != std::string_view::npos) {
        return sign;
    }
    return line.ends_with(" =") ? sign : line.find(": ");
}

std::string hidden_form(const SettingLine &line, size_t index) {
    return is_secret_setting(line.key, line.value) ? fmt::format("# bulkhead hides line {}", index + 1)
                                                   : without_userinfo(line.text);
}

} // namespace

std::vector<Url> urls_in(std::string_view text) {
    std::vector<Url> urls;
    for (size_t mark = 0; (mark = text.find(scheme_end, mark)) != std::string_view::npos; mark++) {
        urls.push_back(url_at(text, mark));
    }
    return urls;
}

std::string with_userinfo(std::string text, const std::function<std::string(const Url &)> &replacement) {
    std::string result;
    size_t copied = 0;
    for (const Url &url : urls_in(text)) {
        if (url.has_secret()) {
            const std::string other = replacement(url);
            result.append(text, copied, url.authority - copied).append(other.empty() ? "" : other + '@');
            copied = url.authority + url.userinfo.size() + 1;
        }
    }
    return copied == 0 ? std::move(text) : result.append(text, copied);
}

std::string without_userinfo(std::string text) {
    return with_userinfo(std::move(text), [](const Url & /*url*/) { return ""; });
}

std::vector<SettingLine> setting_lines(std::string_view text) {
    std::vector<SettingLine> lines;
    std::string section;
    std::string key;
    for (std::string &whole : lines_of(text)) {
        SettingLine line{.text = std::move(whole)};
        std::string_view rest = trimmed(line.text);
        line.is_comment = starts_with_any(rest, {"#", ";"});
        if (const size_t end = rest.find(']'); rest.starts_with('[') && end != std::string_view::npos) {
            section = trimmed(rest.substr(1, end - 1));
            key.clear();
            rest = trimmed(rest.substr(end + 1)); // git takes a setting on the same line
        }
        const size_t separator = separator_in(rest);
        const bool continues = separator == std::string_view::npos && !rest.empty() && !line.is_comment;
        line.key = continues ? key : std::string(trimmed(rest.substr(0, separator + 1 == 0 ? 0 : separator)));
        line.value = trimmed(rest.substr(separator + 1));
        line.section = section;
        key = line.is_comment || rest.empty() ? key : line.key;
        lines.push_back(std::move(line));
    }
    return lines;
}

bool is_secret_setting(std::string_view key, std::string_view value) {
    const std::string lower = in_lower_case(value);
    const auto mentions = [&](const char *words) { return lower.find(words) != std::string::npos; };
    return (policy::is_secret_name(key.substr(key.rfind(':') + 1)) && lower != "true" && lower != "false") ||
           std::ranges::any_of(std::array{"bearer ", "authorization:", "password=", "token=", "token ="}, mentions);
}

std::string without_secrets(std::string_view text) {
    std::vector<std::string> lines;
    for (const SettingLine &line : setting_lines(text)) {
        lines.push_back(hidden_form(line, lines.size()));
    }
    return joined(lines, "\n");
}

std::string with_secrets_of(std::string_view original, std::string_view edited) {
    const std::vector<SettingLine> originals = setting_lines(original);
    std::map<std::string, std::deque<size_t>> places;
    for (size_t index = 0; index < originals.size(); index++) {
        places[hidden_form(originals[index], index)].push_back(index);
    }
    std::vector<std::string> lines = lines_of(edited);
    bool is_continued = false;
    size_t successor = SIZE_MAX; // of the line before, if that is an original one
    for (std::string &line : lines) {
        std::deque<size_t> &own = places[line];
        // After a backslash of the workload's, the secret would become part of a value that it has begun.
        if (!own.empty() && (!is_continued || successor == own.front())) {
            line = originals[own.front()].text;
            successor = own.front() + 1;
            own.pop_front();
        } else {
            successor = SIZE_MAX;
        }
        is_continued = trimmed(line).ends_with('\\');
    }
    return joined(lines, "\n");
}

} // namespace bulkhead::sandbox
