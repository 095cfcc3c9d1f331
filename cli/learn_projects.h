// `learn --project` and `learn --template`.
#pragma once

#include "cli/fleet_address.h"
#include "cli/folders.h"

namespace bulkhead::cli {

struct Lesson {
    Folders folders;
    FleetAddress fleet;
    std::string project, template_directory; // one of the two
    std::string since;
};

// The files that get new rules, each whole and as one YAML document, below notes on what is granted and what is not.
Result<std::string> learn_from_denials(const Lesson &lesson);

// The notes name users' files, so they must not be stored where every user can read them.
std::string without_learning_notes(const std::string &text);

} // namespace bulkhead::cli
