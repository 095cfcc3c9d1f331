// The format of a file in projects/ that lists hidden roots: those that were removed, and that no project has taken.
#pragma once

#include "policy/decision/entry.h"
#include "policy/format/yaml.h"

namespace bulkhead::policy {

struct HiddenRoots {
    Entries roots;
    size_t digest = 0; // of their file
};

bool lists_hidden_roots(const Document &document);
Result<Entries> parse_hidden_roots(const Document &document);
std::string hidden_roots_text(const std::vector<std::string> &paths);

// The file in which the `project` commands list the roots that were removed from this project.
std::string usual_hidden_file_of(std::string_view project);

} // namespace bulkhead::policy
