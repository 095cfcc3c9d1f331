// ${USER} and its kin in a file's text.
#pragma once

#include "base/result.h"

#include <map>

namespace bulkhead::policy {

// A missing value is an error where it is used.
using Variables = std::map<std::string, std::string, std::less<>>;

Result<std::string> expand(std::string_view text, const Variables &variables);

// Maps each variable to itself, so expanding with these only checks the names.
const Variables &unexpanded_variables();

} // namespace bulkhead::policy
