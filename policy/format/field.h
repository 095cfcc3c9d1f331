// Typed access to a document's values. Every error starts with the file and the line.
#pragma once

#include "base/path.h"
#include "base/result.h"
#include "policy/decision/entry.h"
#include "policy/format/yaml.h"

#include <map>
#include <string_view>

namespace bulkhead::policy {

// The values of ${USER} and the like. A missing value is an error where it is used.
using Variables = std::map<std::string, std::string, std::less<>>;

Result<std::string> expand(std::string_view text, const Variables &variables);

// Maps each variable to itself, so expanding with these only checks the names.
const Variables &unexpanded_variables();

class Field {
  public:
    // `variables` expand in every text. Both arguments must outlive the field.
    Field(const Document &document, const Variables &variables);

    // Whether the key is there with a value. An absent map or list reads as an empty one.
    explicit operator bool() const { return node_ != nullptr && node_->type != YamlNode::Type::null; }
    [[nodiscard]] bool is_written() const { return node_ != nullptr; }
    [[nodiscard]] bool is_empty_text() const {
        return *this && node_->type == YamlNode::Type::scalar && node_->text.empty();
    }

    Field operator[](std::string_view key) const;
    Result<> has_only(const std::vector<std::string> &keys) const;
    Result<std::vector<Field>> items() const;
    Result<std::vector<std::pair<std::string, Field>>> pairs() const;

    Result<std::string> text() const;
    Result<std::vector<std::string>> texts() const;
    Result<std::string> path() const;
    // Paths or, where the text has /**/, patterns. What a variable stands for is never a pattern or a glob.
    Result<Entries> entries(Kind kind) const;
    // As entries(), but braces and backslashes are ordinary bytes, and misspellings are not checked.
    Result<Entry> literal_entry(Kind kind) const;
    Result<std::string> choice(const std::vector<std::string> &choices) const;
    Result<bool> flag(bool fallback) const;

    [[nodiscard]] Origin origin() const;
    [[nodiscard]] Failure error(std::string_view cause) const;

  private:
    [[nodiscard]] Field at(const YamlNode *node, std::string name, int line) const;
    Result<std::string> text_of_one_path() const;
    Result<std::string> expanded_path(std::string_view part) const;

    const Document *document_;
    const Variables *variables_;
    const YamlNode *node_;
    std::string name_;
    int line_;
};

Result<> check_version(const Field &root);

} // namespace bulkhead::policy
