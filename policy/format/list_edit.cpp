#include "policy/format/list_edit.h"

#include "base/text.h"
#include "policy/format/yaml.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

struct Pair {
    std::string_view text;
    Document document;
    const YamlNode *key = nullptr, *value = nullptr;

    static Result<Pair> find(const std::string &text, std::string_view name) {
        if (!is_utf8(text) || text.find('\0') != std::string::npos) {
            return fail("it is not saved as UTF-8");
        }
        Pair pair{text, TRY(parse_yaml(text, "the file"))};
        const auto &children = pair.document.root->children;
        for (size_t index = 0; index + 1 < children.size(); index += 2) {
            if (children[index]->text == name) {
                pair.key = children[index].get();
                pair.value = children[index + 1].get();
            }
        }
        return pair;
    }

    [[nodiscard]] size_t start(const YamlNode &node) const {
        return std::min<size_t>(node.offset + (text.starts_with("\ufeff") ? 3 : 0), text.size() - 1);
    }

    [[nodiscard]] size_t end(const YamlNode &scalar) const {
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

    [[nodiscard]] bool is_bracketed(const YamlNode &node) const {
        return text[start(node)] == '[' || text[start(node)] == '{';
    }
    [[nodiscard]] size_t line_start(const YamlNode &node) const { return text.rfind('\n', start(node)) + 1; }
    [[nodiscard]] size_t line_end(const YamlNode &node) const {
        return std::min(text.find_first_of("\r\n", start(node)), text.size());
    }
    [[nodiscard]] std::string newline() const { return text.find("\r\n") != std::string::npos ? "\r\n" : "\n"; }
};

} // namespace

Result<std::string> with_item(std::string text, std::string_view key, std::string_view item) {
    const Pair pair = TRY(Pair::find(text, key));
    const YamlNode &root = *pair.document.root;
    const std::string scalar = yaml_scalar(item);
    if (pair.key == nullptr && pair.is_bracketed(root)) {
        return text.insert(pair.start(root) + 1, fmt::format("{:?}: [{:?}], ", key, item));
    }
    if (pair.key == nullptr) {
        return fmt::format("{0}{1}{2}:{3}  - {4}{3}", text, text.ends_with('\n') ? "" : pair.newline(), key,
                           pair.newline(), scalar);
    }
    if (pair.value->type != YamlNode::Type::list) {
        return text.insert(text.find(':', pair.end(*pair.key)) + 1, " [" + scalar + "]");
    }
    if (pair.value->children.empty()) {
        return text.insert(pair.start(*pair.value) + 1, scalar);
    }
    const YamlNode &last = *pair.value->children.back();
    if (pair.is_bracketed(*pair.value)) {
        return text.insert(pair.end(last), ", " + (text[pair.start(last)] == '"' ? fmt::format("{:?}", item) : scalar));
    }
    const std::string dash = text.substr(pair.line_start(last), pair.start(last) - pair.line_start(last));
    return text.insert(pair.line_end(last), pair.newline() + dash + scalar);
}

Result<std::string> without_item(std::string text, std::string_view key, size_t index) {
    const Pair pair = TRY(Pair::find(text, key));
    const auto &items = pair.value->children;
    const YamlNode &item = *items.at(index);
    size_t from = pair.line_start(item);
    size_t to = pair.line_end(item) + pair.newline().size();
    if (pair.is_bracketed(*pair.value)) {
        const bool is_last = index + 1 == items.size();
        from = is_last && index > 0 ? pair.end(*items[index - 1]) : pair.start(item);
        to = is_last ? pair.end(item) : pair.start(*items[index + 1]);
    }
    return text.erase(from, to - from);
}

Result<std::string> with_pair(std::string text, std::string_view old_key, std::string_view key,
                              std::string_view value) {
    const Pair pair = TRY(Pair::find(text, old_key));
    const size_t from = pair.start(*pair.key);
    return text.replace(from, pair.end(*pair.value) - from, fmt::format("{}: {}", key, yaml_scalar(value)));
}

} // namespace bulkhead::policy
