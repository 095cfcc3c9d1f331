#include "policy/format/list_edit.h"

#include "base/text.h"
#include "policy/format/yaml.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

using Type = YamlNode::Type;

// The deepest node that a list of keys reaches in a YAML text, and the offsets of nodes in that text.
struct Cursor {
    std::string_view text;
    Document document;
    const YamlNode *key = nullptr;   // the last that was found
    const YamlNode *value = nullptr; // that key's, or the whole document
    size_t found = 0;

    static Result<Cursor> find(const std::string &text, const Keys &keys) {
        if (!is_utf8(text) || text.find('\0') != std::string::npos) {
            return fail("it is not saved as UTF-8");
        }
        Cursor pos{text, TRY(parse_yaml(text, "the file"))};
        pos.value = pos.document.root.get();
        while (pos.found < keys.size() && pos.enter(keys[pos.found])) {
            pos.found++;
        }
        return pos;
    }

    bool enter(std::string_view name) {
        const auto &children = value->children;
        for (size_t index = 0; index + 1 < children.size(); index += 2) {
            if (children[index]->text == name) {
                key = children[index].get();
                value = children[index + 1].get();
                return true;
            }
        }
        return false;
    }

    [[nodiscard]] size_t start(const YamlNode &node) const {
        return std::min<size_t>(node.offset + (text.starts_with("\ufeff") ? 3 : 0), text.size() - 1);
    }

    [[nodiscard]] size_t end_of_scalar(const YamlNode &scalar) const {
        size_t at = start(scalar);
        const char quote = text[at];
        if (quote != '"' && quote != '\'') {
            return std::min(at + scalar.text.size(), text.size());
        }
        const std::string_view escape = quote == '"' ? "\\" : "''";
        for (at++; at < text.size() && (text[at] != quote || text.substr(at).starts_with(escape));) {
            at += text.substr(at).starts_with(escape) ? 2 : 1;
        }
        return std::min(at + 1, text.size());
    }

    [[nodiscard]] size_t end(const YamlNode &node) const {
        if (node.type == Type::scalar) {
            return end_of_scalar(node);
        }
        const auto last = std::find_if(node.children.rbegin(), node.children.rend(),
                                       [](const auto &child) { return child->type != Type::null; });
        size_t at = last == node.children.rend() ? start(node) : end(**last);
        if (!is_bracketed(node)) {
            return at;
        }
        while ((at = text.find_first_of("]}#", at)) < text.size() && text[at] == '#') {
            at = line_end(at);
        }
        return std::min(at, text.size() - 1) + 1;
    }

    [[nodiscard]] bool is_bracketed(const YamlNode &node) const {
        return text[start(node)] == '[' || text[start(node)] == '{';
    }
    [[nodiscard]] size_t line_start(const YamlNode &node) const { return text.find_last_of("\r\n", start(node)) + 1; }
    [[nodiscard]] size_t line_end(size_t at) const { return std::min(text.find_first_of("\r\n", at), text.size()); }
    [[nodiscard]] std::string newline() const {
        const size_t first = line_end(0);
        return first == text.size() ? "\n"
                                    : std::string(text.substr(first, text.substr(first).starts_with("\r\n") ? 2 : 1));
    }
    // What precedes the node on its line.
    [[nodiscard]] std::string prefix(const YamlNode &node) const {
        return std::string(text.substr(line_start(node), start(node) - line_start(node)));
    }
};

// A file that is JSON stays JSON.
std::string like_json(std::string_view item) {
    return item.starts_with('/') ? fmt::format("{:?}", item) : std::string(item);
}

// `value` follows the colon.
std::string with_key(const Cursor &pos, std::string_view key, const std::string &value) {
    std::string text(pos.text);
    const YamlNode &map = *pos.value;
    if (pos.is_bracketed(map)) {
        return text.insert(pos.start(map) + 1, fmt::format("{:?}:{}{}", key, value, map.children.empty() ? "" : ", "));
    }
    if (pos.key == nullptr) {
        return fmt::format("{0}{1}{2}:{3}{4}", text, text.ends_with(pos.newline().back()) ? "" : pos.newline(), key,
                           value, pos.newline());
    }
    return text.insert(pos.line_end(pos.end(map)),
                       fmt::format("{}{}{}:{}", pos.newline(), pos.prefix(*map.children.front()), key, value));
}

// The list alone, or inside a map for each of the keys from `first` on.
std::string new_list(const Keys &keys, size_t first, std::string_view item) {
    std::string value = fmt::format("[{}]", item);
    for (size_t index = keys.size(); index > first; index--) {
        value = fmt::format("{{{:?}: {}}}", keys[index - 1], value);
    }
    return value;
}

} // namespace

Result<std::string> with_item(std::string text, const Keys &keys, std::string_view item) {
    const Cursor pos = TRY(Cursor::find(text, keys));
    const YamlNode &value = *pos.value;
    if (value.type == Type::null) {
        const size_t colon = text.find(':', pos.end(*pos.key)) + 1;
        const size_t word = text.find_first_not_of(' ', colon);
        const bool is_written = word < text.size() && text.compare(word, 4, "null") == 0;
        return text.replace(colon, is_written ? word + 4 - colon : 0, " " + new_list(keys, pos.found, item));
    }
    if (value.type != (pos.found < keys.size() ? Type::map : Type::list)) {
        return fail("{} has the wrong kind of value", keys.back());
    }
    if (pos.found < keys.size()) {
        const bool is_block = pos.found == 0 && keys.size() == 1 && !pos.is_bracketed(value);
        return with_key(pos, keys[pos.found],
                        is_block
                            ? fmt::format("{}  - {}", pos.newline(), item)
                            : " " + new_list(keys, pos.found + 1, pos.is_bracketed(value) ? like_json(item) : item));
    }
    if (value.children.empty()) {
        return text.insert(pos.start(value) + 1, pos.text[pos.start(*pos.key)] == '"' ? like_json(item) : item);
    }
    const YamlNode &last = *value.children.back();
    if (pos.is_bracketed(value)) {
        return text.insert(pos.end(last), fmt::format(", {}", text[pos.start(last)] == '"' ? like_json(item) : item));
    }
    return text.insert(pos.line_end(pos.end(last)), fmt::format("{}{}{}", pos.newline(), pos.prefix(last), item));
}

Result<std::string> without_item(std::string text, const Keys &keys, size_t index) {
    const Cursor pos = TRY(Cursor::find(text, keys));
    const auto &items = pos.value->children;
    const YamlNode &item = *items.at(index);
    size_t from = pos.line_start(item);
    size_t to = pos.line_end(pos.end(item)) + pos.newline().size();
    if (pos.is_bracketed(*pos.value)) {
        const bool is_last = index + 1 == items.size();
        from = is_last && index > 0 ? pos.end(*items[index - 1]) : pos.start(item);
        to = is_last ? pos.end(item) : pos.start(*items[index + 1]);
    }
    return text.erase(from, to - from);
}

Result<std::string> with_pair(std::string text, std::string_view old_key, std::string_view key,
                              std::string_view value) {
    const Cursor pos = TRY(Cursor::find(text, {old_key}));
    if (pos.key == nullptr) {
        return with_key(pos, key, fmt::format(" {}", value));
    }
    const size_t from = pos.start(*pos.key);
    return text.replace(from, pos.end(*pos.value) - from,
                        text[from] == '"' ? fmt::format("{:?}: {}", key, value) : fmt::format("{}: {}", key, value));
}

} // namespace bulkhead::policy
