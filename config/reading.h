// One reading of a config folder, with what shows whether its files are whole.
#pragma once

#include "config/files.h"

namespace bulkhead::config {

using Versions = std::map<std::string, Version>; // by the file's name in the folder
Version version_in(const Versions &versions, const std::string &name);

struct Reading {
    // A file that differs from the known one, or has gone, and that has no commit record.
    struct Change {
        Version version; // of its directory, if it has gone
        Writers writers;
        std::chrono::nanoseconds age; // at least
        bool is_deleted = false;
    };

    ConfigFiles files;
    Versions versions; // of the files as they lie there, even where a staged one stands for them
    std::map<std::string, Change> changes;
    uint64_t serial = 0; // of the last transaction that it has, and that was finished
    size_t intent = 0;   // from digest_of_intent()
    bool is_full = true;
    std::set<std::string> names; // that were looked for, if not all were
};

// Some files of a folder, and with them all that transactions have changed since an earlier reading.
struct Selection {
    std::set<std::string> names;
    uint64_t serial = 0;
};

// The folder as it is between two transactions. It finds the changes from what is `known`, unless that is null. It
// reads all files, and not the selection, where the journal no longer names every change or projects/ has gone.
Result<Reading> read_folder(const std::string &directory, const Versions *known,
                            const std::optional<Selection> &selection = std::nullopt);

// Each gives a number that differs whenever its subject may.
size_t digest_of(const std::string &name, const Version &version);
size_t digest_of(const std::string &directory, const Instances &instances);

// The same for what a `project` command or a template's new directory changes. Its cost does not grow with the folder.
Result<size_t> digest_of_names(const std::string &directory, const std::vector<std::string> &discovered, bool is_local);

// Whether that touches no mount that a server answers for.
bool are_names_local(const std::string &directory, const std::vector<std::string> &discovered);

} // namespace bulkhead::config
