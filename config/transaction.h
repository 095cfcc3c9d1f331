// Changes files of a config folder all together or not at all, whenever the process dies or the disk fills.
// config/journal.h has the stored form, and is the readers' side.
#pragma once

#include "base/fd.h"
#include "config/journal.h"
#include "policy/format/config.h"

namespace bulkhead::config {

// In order: begin, stage, commit, finish, and then keep or undo.
class Transaction {
  public:
    // Waits for the folder's lock. It finishes what an earlier command committed, and removes what it only staged.
    static Result<Transaction> begin(const std::string &directory);

    // Whether begin() met a change that was committed, and whose command did not end. Call keep() or undo() then.
    [[nodiscard]] bool has_resumed() const { return has_resumed_; }
    // Whether that change was staged with this `command`.
    [[nodiscard]] bool has_resumed(const std::string &command) const;

    // Writes what differs, where no reader looks. With `may_undo` it writes the old texts too, so that undo() needs no
    // more room.
    Result<> stage(const ConfigFiles &from, const ConfigFiles &to, const std::string &command, bool may_undo);
    // The serial of the change that is staged, or none if nothing differs.
    [[nodiscard]] std::optional<uint64_t> staged_serial() const {
        return next_ ? std::optional(next_->serial) : std::nullopt;
    }
    [[nodiscard]] uint64_t committed_serial() const { return last_.serial; }
    // If it succeeds every reader sees the change, and otherwise none does.
    Result<> commit();
    // Puts the files in place and on disk. If it fails the change still holds, and the next begin() goes on.
    Result<> finish();

    [[nodiscard]] bool can_undo() const { return undo_.has_value(); }
    Result<> undo(); // commits the old texts, as a transaction that needs its own finish()
    Result<> keep();
    Result<> discard_uncommitted();

  private:
    Transaction(std::string directory, os::Fd lock) : directory_(std::move(directory)), lock_(std::move(lock)) {}

    Result<> recover();
    Result<> check_links() const;
    Result<std::optional<Journal>> read_undo() const;
    Result<> write_staged(Journal &journal, const ConfigFiles &from, const ConfigFiles &to,
                          const std::string &path) const;
    Result<> publish(std::optional<Journal> &staged, const std::string &path);
    Result<> put_in_place(size_t index) const;
    Result<> discard(uint64_t serial, const std::string &path) const;
    void record_directory_change();

    [[nodiscard]] std::string projects() const { return directory_ + "/projects"; }
    [[nodiscard]] std::string next_path() const { return projects() + "/.next"; }
    [[nodiscard]] std::string undo_path() const { return projects() + "/.undo"; }

    std::string directory_;
    os::Fd lock_;
    Journal last_; // that is committed
    std::optional<Journal> next_, undo_;
    Version directory_version_; // of projects/, as far as commit records account for it
    bool has_resumed_ = false;
};

} // namespace bulkhead::config
