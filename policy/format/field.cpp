#include "policy/format/field.h"

#include "base/text.h"
#include "policy/decision/patterns.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

using Type = YamlNode::Type;

Result<std::string> value_of(std::string_view name, const Variables &variables) {
    if (!unexpanded_variables().contains(name)) {
        return fail("unknown variable {}; choose from: USER, HOME, PROJECT, SESSION, JOB_ID, WORKDIR, CHECKOUT",
                    quote(name));
    }
    const auto found = variables.find(name);
    if (found == variables.end() || found->second.empty()) {
        return fail("${{{}}} has no value here", name);
    }
    const std::string &value = found->second;
    if (name == "HOME" || name == "WORKDIR" || name == "CHECKOUT") {
        return normal_path(value);
    }
    // A value of dots alone could join a dot beside it into `..`.
    if (value.find('/') != std::string::npos || value.find_first_not_of('.') == std::string::npos) {
        return fail("${{{}}} is {}, which is not a plain name", name, quote(value));
    }
    return value;
}

} // namespace

const Variables &unexpanded_variables() {
    static const Variables variables = {
        {"USER", "${USER}"},       {"HOME", "/${HOME}"},    {"WORKDIR", "/${WORKDIR}"},  {"PROJECT", "${PROJECT}"},
        {"SESSION", "${SESSION}"}, {"JOB_ID", "${JOB_ID}"}, {"CHECKOUT", "/${CHECKOUT}"}};
    return variables;
}

Result<std::string> expand(std::string_view text, const Variables &variables) {
    std::string result;
    for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
        const size_t end = text.find('}', start);
        if (end == std::string_view::npos) {
            return fail("a '${{' has no closing '}}'");
        }
        result += text.substr(0, start);
        result += TRY(value_of(text.substr(start + 2, end - start - 2), variables));
        text.remove_prefix(end + 1);
    }
    return result + std::string(text);
}

Field::Field(const Document &document, const Variables &variables)
    : document_(&document), variables_(&variables), node_(document.root.get()), line_(node_->line) {}

Field Field::at(const YamlNode *node, std::string name, int line) const {
    Field field = *this;
    field.node_ = node;
    field.name_ = std::move(name);
    field.line_ = line;
    return field;
}

Origin Field::origin() const {
    return document_->origin.at_line(line_);
}

Failure Field::error(std::string_view cause) const {
    return fail("{}: {}{}{}", origin(), name_, name_.empty() ? "" : ": ", cause);
}

Field Field::operator[](std::string_view key) const {
    for (size_t index = 0; *this && node_->type == Type::map && index < node_->children.size(); index += 2) {
        if (const YamlNode &name = *node_->children[index]; name.text == key) {
            return at(node_->children[index + 1].get(), name.text, name.line);
        }
    }
    return at(nullptr, std::string(key), line_);
}

Result<std::vector<std::pair<std::string, Field>>> Field::pairs() const {
    if (*this && node_->type != Type::map) {
        return error("expected keys with values, as in 'key: value'");
    }
    std::vector<std::pair<std::string, Field>> pairs;
    for (size_t index = 0; *this && index < node_->children.size(); index += 2) {
        const YamlNode &key = *node_->children[index];
        pairs.emplace_back(key.text, at(node_->children[index + 1].get(), name_, key.line));
    }
    return pairs;
}

Result<> Field::has_only(const std::vector<std::string> &keys) const {
    for (const auto &[key, value] : TRY(pairs())) {
        if (std::ranges::find(keys, key) == keys.end()) {
            return value.error(fmt::format("unknown key {}; choose from: {}{}", quote(key), joined(keys, ", "),
                                           spelling_hint(key, keys)));
        }
    }
    return {};
}

Result<std::vector<Field>> Field::items() const {
    std::vector<Field> items;
    if (!*this) {
        return items;
    }
    if (node_->type != Type::list) {
        return error("expected a list, as in [one, two]");
    }
    for (const auto &child : node_->children) {
        if (child->type != Type::null) {
            items.push_back(at(child.get(), name_, child->line));
        }
    }
    return items;
}

Result<std::string> Field::text() const {
    if (!*this || (node_->type == Type::scalar && node_->text.empty())) {
        return error("a value is missing");
    }
    if (node_->type != Type::scalar) {
        return error("expected a single value");
    }
    auto expanded = expand(node_->text, *variables_);
    return expanded ? expanded : error(expanded.error().message);
}

Result<std::vector<std::string>> Field::texts() const {
    std::vector<std::string> texts;
    for (const Field &item : TRY(items())) {
        texts.push_back(TRY(item.text()));
    }
    return texts;
}

Result<std::string> Field::text_of_one_path() const {
    std::string written = TRY(text());
    // Read as one path, these would quietly restrict nothing.
    for (const std::string_view separator : {" /", "\t/", "\n/", ",/", ";/", ":/"}) {
        if (node_->text.find(separator) != std::string::npos) {
            return error(fmt::format("{} looks like several paths; give each its own list item", quote(written)));
        }
    }
    return written;
}

Result<std::string> Field::expanded_path(std::string_view part) const {
    return normal_path(TRY(expand(part, *variables_)));
}

Result<std::string> Field::path() const {
    auto normal = normal_path(TRY(text_of_one_path()));
    return normal ? normal : error(normal.error().message);
}

Result<Entries> Field::entries(Kind kind) const {
    const std::string written = TRY(text_of_one_path());
    if (!starts_with_any(written, {"/", "~", "$", "!", " "})) { // as a line of .gitignore is
        const bool is_name = kind != Kind::read_write && kind != Kind::private_tmp && kind != Kind::socket &&
                             written.find('/') >= written.size() - 1;
        return error(fmt::format("{} is not an absolute path; write {}/{}{}", quote(written),
                                 variables_->contains("WORKDIR") ? "${WORKDIR}" : "DIR", is_name ? "**/" : "",
                                 quote(node_->text)));
    }
    auto parsed =
        parse_entries(kind, node_->text, origin(), [&](std::string_view part) { return expanded_path(part); });
    return parsed ? std::move(parsed) : error(parsed.error().message);
}

Result<Entry> Field::literal_entry(Kind kind) const {
    TRY(path());
    const auto parsed = parse_path_or_pattern(node_->text, kind == Kind::deny || kind == Kind::no_execute,
                                              [&](std::string_view part) { return expanded_path(part); });
    if (!parsed) {
        return error(parsed.error().message);
    }
    return Entry{kind, *parsed, origin()};
}

Result<std::string> Field::choice(const std::vector<std::string> &choices) const {
    std::string value = TRY(text());
    if (std::ranges::find(choices, value) == choices.end()) {
        return error(fmt::format("unknown value {}; choose from: {}{}", quote(value), joined(choices, ", "),
                                 spelling_hint(value, choices)));
    }
    return value;
}

Result<bool> Field::flag(bool fallback) const {
    if (!is_written()) {
        return fallback;
    }
    std::string value = TRY(text());
    std::ranges::transform(value, value.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (value == "true" || value == "yes" || value == "on") {
        return true;
    }
    if (value == "false" || value == "no" || value == "off") {
        return false;
    }
    return error(fmt::format("unknown value {}; choose from: true, false", quote(node_->text)));
}

Result<> check_version(const Field &root) {
    if (root["version"].is_written()) {
        TRY(root["version"].choice({"1"}));
    }
    return {};
}

} // namespace bulkhead::policy
