// One reading of a config folder, with what shows whether its files are whole.
#pragma once

#include "policy/folder/config_files.h"

namespace bulkhead::policy {

using Versions = std::map<std::string, Version>; // by the file's name in the folder
Version version_in(const Versions &versions, const std::string &name);

struct Reading {
    // A file that differs from the known one, or has gone, and that no receipt vouches for.
    struct Change {
        Version version; // of its directory, if it has gone
        Writers writers;
        std::chrono::nanoseconds age; // at least
        bool has_gone = false;
    };

    ConfigFiles files;
    Versions versions;
    std::map<std::string, Change> changes;
};

// Of the listed files. Those that are known and not listed have gone.
Result<Reading> read_changes(ConfigFiles listed, const Versions &known);

// Each gives a number that differs whenever its subject may.
size_t digest_of(const std::string &name, const Version &version);
size_t digest_of(const std::string &directory, const Instances &instances);

// The same for what a `project` command or a template's new directory changes. Its cost does not grow with the folder.
Result<size_t> digest_of_names(const std::string &directory, const std::vector<std::string> &discovered);

// Whether that touches no mount that a server answers for.
bool are_names_local(const std::string &directory, const std::vector<std::string> &discovered);

} // namespace bulkhead::policy
