// What an edit of the config folder would do, and whether it may be made.
#pragma once

#include "config/files.h"
#include "site/site.h"

namespace bulkhead::config {

using Edit = std::function<Result<>(ConfigFiles &)>;

struct CheckedEdit {
    Config config;
    Site site;
    std::vector<std::string> warnings;
};

// Applies the edit to `files`, and checks the folder as a whole. The roots that it removes are listed as hidden, unless
// it `releases` them.
Result<CheckedEdit> try_edit(ConfigFiles &files, const Edit &edit, bool releases);

} // namespace bulkhead::config
