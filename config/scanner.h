// Finds which files of a config folder may have changed, at a cost that does not grow with the folder.
//
// A small folder is scanned in full each time. In a large one, inotify names the files that this machine has changed,
// and the commit records name those that a command has changed on any machine. It is scanned in full if the directory
// has changed in a way that neither explains, and now and then for edits that neither shows.
#pragma once

#include "base/fd.h"
#include "base/shared.h"
#include "config/journal.h"
#include "config/reading.h"

namespace bulkhead::config {

struct ScanRequest {
    bool is_tick = false;               // each brings the next full scan nearer
    bool is_forced = false;             // an edit in place must be found, even where inotify does not show it
    size_t size = 0;                    // the active files and instances
    std::vector<std::string> templates; // their directories
    std::set<std::string> suspects;     // files and such directories that are checked in any case
};

struct Scan {
    bool is_full = false; // then a file that is left out has been deleted
    Versions versions;
    std::map<std::string, size_t> listings; // digests, by the template's directory
    size_t names = 0;                       // from digest_of_names()
    bool are_names_local = false;
    size_t intent = 0; // from digest_of_intent()
};

// What one scan leaves for the next.
struct ScanState {
    struct Listing {
        Version version;
        size_t digest = 0;
        bool is_settled = false; // listed twice, since a change within a clock's tick leaves the version as it was
    };

    Version top, projects, records_version;
    Shared<CommitRecords> records;
    std::map<std::string, Listing> listings;
};

class Scanner {
  public:
    explicit Scanner(std::string directory) : directory_(std::move(directory)) {}

    Result<Scan> scan(ScanRequest request);

  private:
    void watch_directory();

    std::string directory_;
    os::Fd inotify_;
    ScanState state_;
    size_t credit_ = 0; // a full scan is due when the ticks have added up to the folder's size
    bool needs_full_ = true;
};

} // namespace bulkhead::config
