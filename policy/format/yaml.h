// Reads YAML into a tree that remembers lines, within limits that hostile input cannot pass.
#pragma once

#include "base/result.h"
#include "policy/decision/origin.h"

#include <memory>
#include <string>
#include <vector>

namespace bulkhead::policy {

inline constexpr size_t max_file_size = size_t{16} << 20;
inline constexpr int max_nesting = 32;
inline constexpr size_t max_alias_expansion = size_t{1} << 20; // bytes that aliases may add

// Parsing costs about 0.1 s for each MiB and 500 bytes for each value. The kernel's maps could not hold more.
inline constexpr size_t max_values = 1'100'000;

struct YamlNode {
    enum class Type { null, scalar, list, map };
    Type type = Type::null;
    int line = 1;
    int offset = 0; // in UTF-8 text, past any BOM
    std::string text;
    std::vector<std::shared_ptr<const YamlNode>> children; // a map's keys and values alternate
};

struct Document {
    std::string file;
    std::shared_ptr<const YamlNode> root;
    Origin origin; // the file's name
};

// An empty document is an error with the code ENODATA: a truncated policy must not read as defaults.
Result<Document> parse_yaml(const std::string &text, const std::string &file);

} // namespace bulkhead::policy
