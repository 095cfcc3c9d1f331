#include "config/transaction.h"

#include "base/text.h"
#include "config/project_edit.h"
#include "site/resolve.h"

#include <filesystem>

#include <sys/file.h>
#include <sys/stat.h>

namespace bulkhead::config {
namespace {

// Some filesystems cannot sync a directory.
Result<> sync_path(const std::string &path) {
    const os::Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file || (fsync(file.get()) != 0 && errno != EINVAL)) {
        return fail_errno("cannot write {}", quote(path));
    }
    return {};
}

Result<> remove_if_present(const std::string &path) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) {
        return fail_errno("cannot remove {}", quote(path));
    }
    return {};
}

Result<> rename_file(const std::string &from, const std::string &to) {
    if (rename(from.c_str(), to.c_str()) != 0) {
        return fail_errno("cannot write {}", quote(to));
    }
    return {};
}

bool is_link(const std::string &path) {
    std::error_code missing;
    return std::filesystem::is_symlink(path, missing);
}

// It gets the owner and the mode of the file that it will replace.
Result<> write_new_file(const std::string &path, std::string_view text, const std::string &replaced) {
    os::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    mode_t mode = 0644;
    if (struct stat old{}; file && stat(replaced.c_str(), &old) == 0) {
        mode = old.st_mode & 0777;
        std::ignore = fchown(file.get(), old.st_uid, old.st_gid); // as far as this user may
    }
    // NFS reports a full disk when the file is closed.
    if (!file || fchmod(file.get(), mode) != 0 || !os::write_all(file.get(), text) || close(file.release()) != 0) {
        return fail_errno("cannot write {}", quote(replaced.empty() ? path : replaced));
    }
    return {};
}

std::optional<std::string_view> text_in(const ConfigFiles &files, const std::string &name) {
    const auto found = files.texts.find(name);
    return found != files.texts.end() ? std::optional<std::string_view>(found->second) : std::nullopt;
}

std::set<std::string> differing_files(const ConfigFiles &from, const ConfigFiles &to) {
    std::set<std::string> names;
    for (const auto *files : {&from, &to}) {
        for (const auto &[name, text] : files->texts) {
            if (text_in(from, name) != text_in(to, name)) {
                names.insert(name);
            }
        }
    }
    return names;
}

// NFS locks only a file that is open for writing.
Result<os::Fd> lock_projects(const std::string &directory) {
    if (std::error_code reported_by_open;
        std::filesystem::create_directories(directory + "/projects", reported_by_open)) {
        TRY(sync_path(directory));
        TRY(sync_path(directory + "/.."));
    }
    const std::string path = directory + "/projects/.lock";
    os::Fd lock(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0660));
    if (!lock || flock(lock.get(), LOCK_EX) != 0) {
        return fail_errno("cannot lock {}", quote(path));
    }
    return lock;
}

} // namespace

Result<Transaction> Transaction::begin(const std::string &directory) {
    Transaction transaction(directory, TRY(lock_projects(directory)));
    TRY(transaction.recover());
    return transaction;
}

Result<> Transaction::recover() {
    directory_version_ = TRY(version_of(projects()));
    last_ = TRY(Journal::read(directory_));
    has_resumed_ = last_.is_unfinished;
    if (last_.is_unfinished) {
        TRY(check_links());
        os::remove_unfinished_replacements(projects());
        TRY(finish());
    }
    undo_ = TRY(read_undo());
    has_resumed_ |= can_undo();
    return can_undo() ? Result<>() : discard_uncommitted();
}

bool Transaction::has_resumed(const std::string &command) const {
    return has_resumed_ && !command.empty() && last_.command == checksum_of(command);
}

// Another user may have written the journal, and must not have this one overwrite any file that a symlink can name.
Result<> Transaction::check_links() const {
    for (const Journal::File &file : last_.files) {
        const std::string path = directory_ + "/" + file.name;
        if (!file.is_removed && is_link(path) && !is_config_text(TRY(read_if_present(path)).value_or(""))) {
            return fail("{} is unfinished, and would replace what {} leads to, which is no project's file; mend that "
                        "file, or remove the symlink",
                        quote(intent_path(directory_)), quote(path));
        }
    }
    return {};
}

// It counts only if it is whole, and if nothing has changed its files since.
Result<std::optional<Journal>> Transaction::read_undo() const {
    auto undo = Journal::parse(TRY(read_if_present(undo_path())).value_or(""));
    if (!undo || undo->serial != last_.serial + 1 || undo->files.size() != last_.files.size()) {
        return std::optional<Journal>();
    }
    for (size_t index = 0; index < undo->files.size(); index++) {
        const Journal::File &file = undo->files[index];
        const auto text = undo->read_staged(directory_, index).value_or(std::nullopt);
        const std::string path = directory_ + "/" + file.name;
        if (!text || (!file.is_removed && checksum_of(text) != last_.files[index].replaces) ||
            (is_link(path) && !is_config_text(TRY(read_if_present(path)).value_or("")))) {
            return std::optional<Journal>();
        }
    }
    return std::optional(std::move(*undo));
}

// A file that is removed is staged as an empty one.
Result<> Transaction::write_staged(Journal &journal, const ConfigFiles &from, const ConfigFiles &to,
                                   const std::string &path) const {
    for (const std::string &name : differing_files(from, to)) {
        const auto text = text_in(to, name);
        TRY(write_new_file(staged_path(directory_, journal.serial, journal.files.size()), text.value_or(""),
                           directory_ + "/" + name));
        journal.files.push_back({name, checksum_of(text_in(from, name)), !text});
    }
    const std::string text = journal.text();
    if (text.size() > max_file_size) {
        return fail("the change has too many files: {}", journal.files.size());
    }
    TRY(Journal::parse(text)); // or no reader could take the folder
    return write_new_file(path, text, "");
}

Result<> Transaction::stage(const ConfigFiles &from, const ConfigFiles &to, const std::string &command, bool may_undo) {
    const std::set<std::string> names = differing_files(from, to);
    if (names.empty()) {
        return {};
    }
    for (const std::string &name : names) {
        if (TRY(read_if_present(from.path_of(name))) != text_in(from, name)) {
            return fail("{} has just been edited; try again", quote(from.path_of(name)));
        }
    }
    directory_version_ = TRY(version_of(projects()));
    next_ = last_.next();
    next_->command = checksum_of(command);
    auto written = write_staged(*next_, from, to, next_path());
    if (written && may_undo) {
        undo_ = next_->next();
        written = write_staged(*undo_, to, from, undo_path());
    }
    if (!written) {
        static_cast<void>(discard_uncommitted()); // or else the next command does
    }
    return written;
}

Result<> Transaction::publish(std::optional<Journal> &staged, const std::string &path) {
    for (size_t index = 0; index < staged->files.size(); index++) {
        TRY(sync_path(staged_path(directory_, staged->serial, index)));
    }
    TRY(sync_path(path));
    TRY(sync_path(projects()));
    TRY(rename_file(path, intent_path(directory_)));
    last_ = *std::exchange(staged, std::nullopt);
    last_.is_unfinished = true;
    return {};
}

Result<> Transaction::commit() {
    auto published = next_ ? publish(next_, next_path()) : Result<>();
    if (!published) {
        static_cast<void>(discard_uncommitted());
    }
    return published;
}

Result<> Transaction::put_in_place(size_t index) const {
    const auto text = TRY(last_.read_staged(directory_, index));
    if (!text) {
        return {};
    }
    const Journal::File &file = last_.files[index];
    const std::string path = directory_ + "/" + file.name;
    const std::string staged = staged_path(directory_, last_.serial, index);
    const Version before = TRY(version_of(path));
    // The staged file must outlast a crash until the other is on disk.
    if (file.is_removed) {
        TRY(remove_if_present(path));
        TRY(sync_path(projects()));
    } else if (is_link(path)) {
        const std::string target = resolve(std::filesystem::absolute(path).native()).path;
        TRY(os::replace_file(target, *text, 0644));
        TRY(sync_path(std::string(parent_of(target))));
    } else {
        TRY(rename_file(staged, path));
    }
    add_commit_record(directory_, file.name, before, TRY(version_of(path)));
    return remove_if_present(staged);
}

Result<> Transaction::finish() {
    if (!last_.is_unfinished) {
        return {};
    }
    TRY(sync_path(projects()));
    for (size_t index = 0; index < last_.files.size(); index++) {
        TRY(put_in_place(index));
    }
    TRY(sync_path(projects()));
    TRY(rename_file(intent_path(directory_), journal_path(directory_)));
    last_.is_unfinished = false;
    record_directory_change();
    return {};
}

Result<> Transaction::undo() {
    TRY(finish());
    directory_version_ = TRY(version_of(projects()));
    return publish(undo_, undo_path());
}

Result<> Transaction::keep() {
    if (!can_undo()) {
        return {};
    }
    directory_version_ = TRY(version_of(projects()));
    TRY(discard_uncommitted());
    return sync_path(projects());
}

// From the last to the first, so that what a kill leaves is found again without a listing.
Result<> Transaction::discard(uint64_t serial, const std::string &path) const {
    const auto is_present = [](const std::string &file) {
        struct stat status{};
        return lstat(file.c_str(), &status) == 0;
    };
    if (is_present(path)) {
        TRY(remove_if_present(path));
    }
    size_t count = 0;
    while (is_present(staged_path(directory_, serial, count))) {
        count++;
    }
    while (count-- > 0) {
        TRY(remove_if_present(staged_path(directory_, serial, count)));
    }
    return {};
}

Result<> Transaction::discard_uncommitted() {
    next_ = undo_ = std::nullopt;
    TRY(discard(last_.serial + 2, undo_path()));
    TRY(discard(last_.serial + 1, next_path()));
    record_directory_change();
    return {};
}

void Transaction::record_directory_change() {
    if (const auto now = version_of(projects()); now && *now != directory_version_) {
        add_commit_record(directory_, "projects", std::exchange(directory_version_, *now), *now);
    }
}

} // namespace bulkhead::config
