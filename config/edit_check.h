// What an edit of the config folder would do, and whether it may be made.
#pragma once

#include "config/files.h"
#include "config/hidden_roots.h"

namespace bulkhead::config {

using Edit = std::function<Result<>(ConfigFiles &)>;

struct CheckedEdit {
    Config config;
    Site site;
    std::vector<std::string> warnings;
    Config earlier_config; // both are empty if the folder did not load
    Site earlier_site;
};

// Applies the edit to `files`, and checks the folder as a whole. The roots that it removes are listed as hidden, unless
// it `releases` them.
Result<CheckedEdit> try_edit(ConfigFiles &files, const Edit &edit, bool releases, const IsRestored &is_restored = {});

} // namespace bulkhead::config
