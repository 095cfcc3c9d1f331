// The changes that commands have made to a config folder, each in a file projects/.history-SERIAL.
//
// A record is named by its transaction's serial, and is written before the commit. So it counts only once the journal
// has reached that serial, and the next transaction replaces one that was never committed.
#pragma once

#include "config/files.h"

namespace bulkhead::config {

inline constexpr uint64_t kept_records = 1000;

struct Record {
    // The old text is the new one with `size` bytes at `offset` replaced by `old`.
    struct File {
        std::string name, checksum; // of the new text
        bool existed = true;
        size_t offset = 0, size = 0;
        std::string old;
    };

    uint64_t serial = 0;
    int64_t time = 0; // nanoseconds since 1970
    std::string user, command;
    uint64_t undoes = 0;  // the serial of the change that this one takes back
    bool can_undo = true; // false where the command moved files on the volume too
    std::vector<File> files;
};

// Both are for a transaction that is staged, under its lock. The first finds the time, the user and the files.
Result<> add_record(const Record &record, const ConfigFiles &before, const ConfigFiles &after);
void remove_record(const std::string &directory, uint64_t serial);

Result<std::vector<Record>> read_history(const std::string &directory); // the oldest first

// The latest change that is no undo, and that has not been undone.
Result<Record> last_change(const std::vector<Record> &history);

// Restores the files. Fails if one has been edited since.
Result<> take_back(const Record &record, ConfigFiles &files);

// Whether nothing at or beneath the path has changed since then. False for a tree that is too large to tell.
bool is_untouched_since(const std::string &path, int64_t time);

} // namespace bulkhead::config
