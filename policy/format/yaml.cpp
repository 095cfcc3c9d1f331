#include "policy/format/yaml.h"

#include "base/text.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <sstream>

namespace bulkhead::policy {
namespace {

using Type = YamlNode::Type;

[[noreturn]] void refuse(int line, const std::string &cause) {
    YAML::Mark mark;
    mark.line = line - 1;
    throw YAML::ParserException(mark, cause);
}

[[noreturn]] void refuse_nesting(int line) {
    refuse(line, fmt::format("nested more than {} levels deep", max_nesting));
}

// yaml-cpp reads a whole bracketed value before its first event, at 100 bytes of memory a bracket.
void check_brackets(std::string_view text) {
    int depth = 0;
    int dashes = 0; // in a row, each of which begins a list
    int line = 1;
    char closer = 0; // of the comment or quoted text that we are in
    char previous = '\n';
    for (const char byte : text) {
        const bool starts_word = std::string_view(" \t\n[{,:").find(previous) != std::string_view::npos;
        if (closer != 0) {
            closer = byte == closer || byte == '\n' ? '\0' : closer;
        } else if (starts_word && (byte == '#' || byte == '"' || byte == '\'')) {
            closer = byte == '#' ? '\n' : byte;
        } else if ((byte == '[' || byte == '{') && ++depth > max_nesting) {
            refuse_nesting(line);
        } else if ((byte == ']' || byte == '}') && depth > 0) {
            depth--;
        }
        dashes += byte == ' ' && previous == '-' ? 1 : 0;
        dashes = closer == 0 && (byte == ' ' || (byte == '-' && previous == ' ')) ? dashes : 0;
        if (dashes > max_nesting) {
            refuse_nesting(line);
        }
        line += byte == '\n' ? 1 : 0;
        previous = byte;
    }
}

[[noreturn]] void refuse_values(int line) {
    refuse(line, fmt::format("the file has more than {} values", max_values));
}

// Also bounds yaml-cpp's lookahead. Each of these bytes can begin a token, and no value needs more than a few.
void check_size(std::string_view text) {
    const auto is_mark = [](char byte) {
        return std::string_view(",:?[]{}&*!\"'").find(byte) != std::string_view::npos;
    };
    if (text.size() > 6 * max_values && static_cast<size_t>(std::ranges::count_if(text, is_mark)) > 6 * max_values) {
        refuse_values(1);
    }
}

bool has_bare_variable(std::string_view line) {
    const auto is_quote = [](char byte) { return byte == '"' || byte == '\''; };
    for (size_t at = line.find("${"); at != std::string_view::npos; at = line.find("${", at + 1)) {
        if (std::ranges::count_if(line.substr(0, at), is_quote) % 2 == 0) {
            return true;
        }
    }
    return false;
}

// YAML has uses of its own for these bytes.
bool has_bare_pattern(std::string_view line) {
    const std::string_view bare = line.substr(0, line.find_first_of("\"'#"));
    return bare.find('*') != std::string_view::npos ||
           std::ranges::any_of(std::array{"/?", "/{", "/[", ".{"},
                               [&](const char *part) { return bare.find(part) != std::string_view::npos; });
}

// yaml-cpp's messages do not mention invisible characters, or Markdown that was pasted along.
std::string_view likely_cause(std::string_view text, int line) {
    std::istringstream lines{std::string(text)};
    std::string each;
    for (int number = 1; number <= line && std::getline(lines, each); number++) {
        if (each.starts_with("```")) {
            return "; remove the ``` lines";
        }
        if (each.find(":\u00a0") != std::string::npos || each.starts_with("\u00a0")) {
            return "; replace the non-breaking spaces with plain ones";
        }
        if (number == line && has_bare_variable(each)) {
            return "; inside [...], put quotes around a path that has a ${VARIABLE}";
        }
        if (number == line && has_bare_pattern(each)) {
            return "; put quotes around a pattern, as in \"DIR/**/*.{pem,key}\"";
        }
        if (number == line && each.find('\t') < each.find_first_not_of(" \t")) {
            return "; indent with spaces, not tabs";
        }
    }
    return "";
}

class Builder : public YAML::EventHandler {
  public:
    std::shared_ptr<const YamlNode> root;

    void OnDocumentStart(const YAML::Mark & /*mark*/) override {}
    void OnDocumentEnd() override {}

    void OnNull(const YAML::Mark &mark, YAML::anchor_t anchor) override {
        open(Type::null, mark, anchor);
        close();
    }

    void OnScalar(const YAML::Mark &mark, const std::string &tag, YAML::anchor_t anchor,
                  const std::string &value) override {
        if (!is_utf8(value)) {
            refuse(mark.line + 1, "this text is not UTF-8; save the file as UTF-8");
        }
        if (value.empty() && tag.size() > 1 && tag.starts_with('!')) { // a line of .gitignore
            refuse(mark.line + 1,
                   fmt::format("{} negates nothing; list the pattern under except, without the !", quote(tag)));
        }
        open(Type::scalar, mark, anchor);
        open_.back().node->text = trimmed(value);
        open_.back().size += value.size();
        close();
    }

    void OnAlias(const YAML::Mark &mark, YAML::anchor_t anchor) override {
        const auto found = anchors_.find(anchor);
        if (found == anchors_.end()) {
            refuse(mark.line + 1, "an alias refers to the value that contains it");
        }
        expansion_ += found->second.size;
        if (expansion_ > max_alias_expansion) {
            refuse(mark.line + 1, fmt::format("aliases expand to more than {} MiB", max_alias_expansion >> 20));
        }
        if (static_cast<int>(open_.size()) + found->second.height > max_nesting) {
            refuse_nesting(mark.line + 1);
        }
        attach(found->second);
    }

    void OnSequenceStart(const YAML::Mark &mark, const std::string & /*tag*/, YAML::anchor_t anchor,
                         YAML::EmitterStyle::value /*style*/) override {
        open(Type::list, mark, anchor);
    }

    void OnMapStart(const YAML::Mark &mark, const std::string & /*tag*/, YAML::anchor_t anchor,
                    YAML::EmitterStyle::value /*style*/) override {
        open(Type::map, mark, anchor);
    }

    void OnSequenceEnd() override { close(); }
    void OnMapEnd() override { close(); }

  private:
    // Aliases share nodes, so size and height say what expanding them would cost.
    struct Value {
        std::shared_ptr<YamlNode> node;
        YAML::anchor_t anchor;
        size_t size;
        int height;
    };

    void open(Type type, const YAML::Mark &mark, YAML::anchor_t anchor) {
        const int height = type == Type::list || type == Type::map ? 1 : 0;
        if (static_cast<int>(open_.size()) + height > max_nesting) {
            refuse_nesting(mark.line + 1);
        }
        if (++values_ > max_values) {
            refuse_values(mark.line + 1);
        }
        open_.push_back({std::make_shared<YamlNode>(YamlNode{type, mark.line + 1, mark.pos}), anchor, 1, height});
    }

    void close() {
        const Value value = std::move(open_.back());
        open_.pop_back();
        if (value.node->type == Type::map) {
            check_keys(*value.node);
        }
        if (value.anchor != YAML::NullAnchor) {
            anchors_.insert_or_assign(value.anchor, value);
        }
        attach(value);
    }

    void attach(const Value &value) {
        if (!open_.empty()) {
            Value &parent = open_.back();
            parent.node->children.push_back(value.node);
            parent.size += value.size;
            parent.height = std::max(parent.height, value.height + 1);
        } else if (value.node->type != Type::null) {
            if (root) {
                refuse(value.node->line, "a second document starts here; a file holds one");
            }
            root = value.node;
        }
    }

    static void check_keys(const YamlNode &map) {
        std::set<std::string_view> seen;
        for (size_t index = 0; index < map.children.size(); index += 2) {
            const YamlNode &key = *map.children[index];
            if (key.type == Type::scalar && !seen.insert(key.text).second) {
                refuse(key.line, fmt::format("the key {} is repeated", quote(key.text)));
            }
        }
    }

    size_t values_ = 0;
    std::vector<Value> open_;
    std::map<YAML::anchor_t, Value> anchors_;
    size_t expansion_ = 0;
};

} // namespace

Result<Document> parse_yaml(const std::string &text, const std::string &file) {
    if (text.size() > max_file_size) {
        return fail("{}: the file is larger than {} MiB", quote(file), max_file_size >> 20);
    }
    Builder builder;
    try {
        std::string lines = text;
        if (text.find('\n') == std::string::npos && is_utf8(text)) { // yaml-cpp takes a lone CR for text
            std::ranges::replace(lines, '\r', '\n');
        }
        check_brackets(lines);
        check_size(lines);
        std::istringstream stream(std::move(lines));
        YAML::Parser parser(stream);
        // On some stray tokens yaml-cpp yields empty documents for ever.
        for (int documents = 0; parser.HandleNextDocument(builder); documents++) {
            if (documents == 8) {
                refuse(builder.root ? builder.root->line : 1, "stray text or empty documents follow this value");
            }
        }
    } catch (const YAML::Exception &error) {
        const int line = std::max(error.mark.line, 0) + 1;
        return fail("{}:{}: {}{}", quote(file), line, quote(error.msg), likely_cause(text, line));
    }
    if (!builder.root) {
        return Failure(Error{quote(file) + ":1: the file is empty", ENODATA});
    }
    return Document{file, builder.root, quote(file)};
}

} // namespace bulkhead::policy
