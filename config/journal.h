// The journal of a config folder, through which a command's change of several files takes effect at one instant.
//
// A command stages each new text in projects/, and commits by renaming a list of them to projects/.intent. From then on
// a staged file stands for the file that it replaces. Once all are in place, .intent is renamed to .journal.
// config/transaction.h is the writer. Readers take no lock: they read again what changed while they were reading.
#pragma once

#include "config/version.h"

#include <map>
#include <set>
#include <vector>

namespace bulkhead::config {

// A command also leaves a commit record for each file that it changes. It tells every node that the file is complete,
// and that its removals are intended. The records are the lines of projects/.receipts. A change without one only takes
// longer.
std::string commit_records_path(const std::string &config_directory);

// Under the folder's lock, after the change. `name` is like projects/p.yaml. A record for `projects` itself follows,
// and says that nothing else changed between those versions of the directory.
void add_commit_record(const std::string &config_directory, const std::string &name, const Version &before,
                       const Version &after);

class CommitRecords {
  public:
    static CommitRecords read(const std::string &config_directory);

    // Whether commands made `now` of the file. A missing file has no version of its own, so it must come from `before`.
    [[nodiscard]] bool confirm(const std::string &name, const Version &before, const Version &now) const;

    // Whether commands alone made `now` of the directory projects/.
    [[nodiscard]] bool account_for(const Version &before, const Version &now) const;
    [[nodiscard]] std::set<std::string> files_changed_since(const CommitRecords &earlier) const; // each is quote()

  private:
    struct History {
        std::set<std::string> replaced;
        std::string last;
    };
    std::map<std::string, History> files_;
    std::map<std::string, std::string> directory_steps_; // from each version to the next
};

std::string intent_path(const std::string &config_directory);
std::string journal_path(const std::string &config_directory);
std::string staged_path(const std::string &config_directory, uint64_t serial, size_t index);

// The same in every release and on every machine. A missing file has one too.
std::string checksum_of(const std::optional<std::string_view> &text);

// The latest transaction.
struct Journal {
    struct File {
        std::string name;     // like projects/p.yaml
        std::string replaces; // a checksum, which shows an edit by hand that came in between
        bool is_removed = false;
    };

    uint64_t serial = 0;
    std::string command; // a checksum
    std::vector<File> files;
    std::set<std::pair<uint64_t, std::string>> history; // the files of the transactions after `history_start`
    uint64_t history_start = 0;
    bool is_unfinished = false; // some files may still be staged

    static Result<Journal> read(const std::string &config_directory);
    static Result<Journal> parse(std::string_view text);
    [[nodiscard]] std::string text() const;

    [[nodiscard]] Journal next() const; // with no files yet
    // None if the history does not reach back that far.
    [[nodiscard]] std::optional<std::set<std::string>> changed_since(uint64_t earlier) const;

    // The staged text of `files[index]`, or none if that file is in place. Fails if the file was edited meanwhile.
    Result<std::optional<std::string>> read_staged(const std::string &config_directory, size_t index) const;
};

// Differs whenever an unfinished transaction does, and is 0 if there is none.
Result<size_t> digest_of_intent(const std::string &config_directory);

// None if the file is missing.
Result<std::optional<std::string>> read_if_present(const std::string &path);

} // namespace bulkhead::config
