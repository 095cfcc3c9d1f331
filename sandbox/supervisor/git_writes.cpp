#include "sandbox/supervisor/git_writes.h"

#include "sandbox/developer/secrets.h"
#include "sandbox/supervisor/lookup.h"

#include <sys/mman.h>

namespace bulkhead::sandbox::supervisor {
namespace {

constexpr std::string_view lock_suffix = ".lock";
constexpr std::string_view usual_commondir = "../..\n";
constexpr size_t max_settings_size = size_t{1} << 20;

policy::Verdict refusal_for(const Error &cause) {
    return {BH_READ_ONLY, {}, {fmt::format("{}: {}", developer_origin, cause.message)}};
}

} // namespace

policy::Verdict GitWrites::check(const policy::Question &question) {
    guard.follow_changes();
    if (policy::Verdict verdict = guard.check(question); verdict.refuses()) {
        return verdict;
    }
    if (question.action == policy::Action::write || question.action == policy::Action::remove) {
        return {};
    }
    const auto prepared = guard.prepare_for(question.new_path.empty() ? question.path : question.new_path);
    return prepared ? policy::Verdict() : refusal_for(prepared.error());
}

Result<std::optional<os::Fd>> GitWrites::create(Call &call, const Lookup &lookup, const std::string &path,
                                                mode_t mode) {
    const GitFile kind = guard.kind_of(path);
    const std::string worktrees(parent_of(parent_of(path)));
    const bool is_allowed =
        kind == GitFile::settings || // which libgit2 makes empty, before it takes the lock
        (kind == GitFile::lock && guard.is_only_guarded(path.substr(0, path.size() - lock_suffix.size()))) ||
        (kind == GitFile::commondir && bulkhead::name_of(worktrees) == "worktrees" &&
         guard.is_git_directory(std::string(parent_of(worktrees))));
    if (!is_allowed || call.ask({policy::Action::create, path}).refuses()) {
        return std::nullopt;
    }
    const std::string_view text = kind == GitFile::commondir ? usual_commondir : "";
    os::Fd memfd = TRY(owned(memfd_create("git", MFD_CLOEXEC | MFD_ALLOW_SEALING)));
    if (kind != GitFile::lock) { // so that writing anything longer fails, and is not lost in silence
        TRY(checked(ftruncate(memfd.get(), static_cast<off_t>(text.size()))));
        TRY(checked(fcntl(memfd.get(), F_ADD_SEALS, F_SEAL_GROW)));
    }
    os::Fd real(static_cast<int>(TRY(call.perform_creation([&] {
        return openat(lookup.directory.get(), lookup.name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                      mode & 0666);
    }))));
    TRY(os::write_all(real.get(), text));
    if (kind == GitFile::lock) {
        locks_[path] = {std::move(real), TRY(owned(fcntl(memfd.get(), F_DUPFD_CLOEXEC, 0)))};
    }
    return std::optional(std::move(memfd));
}

Result<std::optional<os::Fd>> GitWrites::censor(const Lookup &lookup, const std::string &path) const {
    if (!S_ISREG(lookup.status.st_mode) || !guard.may_hold_secrets(path)) {
        return std::nullopt;
    }
    const std::string text =
        TRY(os::read_all(TRY(os::open_file(path_to(lookup.file), O_RDONLY)).get(), max_settings_size));
    const std::string harmless = without_secrets(text);
    if (harmless == text && !path.ends_with(lock_suffix)) { // git outside may be about to fill a lock file
        return std::nullopt;
    }
    const os::Fd memfd = TRY(owned(memfd_create("git", MFD_CLOEXEC)));
    TRY(os::write_all(memfd.get(), harmless));
    TRY(checked(fchmod(memfd.get(), lookup.status.st_mode & 0666))); // git gives the new file this mode
    return std::optional(TRY(os::open_file(path_to(memfd), O_RDONLY)));
}

bool GitWrites::is_own_lock(const Lookup &lookup, const std::string &path) const {
    const auto found = locks_.find(path);
    struct stat status{};
    return found != locks_.end() && fstat(found->second.real.get(), &status) == 0 &&
           status.st_dev == lookup.status.st_dev && status.st_ino == lookup.status.st_ino;
}

Result<> GitWrites::commit(Call &call, const std::string &lock, const std::string &file) {
    const Lock &own = locks_.at(lock);
    const std::string text =
        with_secrets_of(read_file_head(file),
                        TRY(os::read_all(TRY(os::open_file(path_to(own.memfd), O_RDONLY)).get(), max_settings_size)));
    auto allowed = guard.check_settings(file, text);
    if (text.size() > max_settings_size || lock != file + std::string(lock_suffix)) {
        allowed = fail("git replaces its settings only by their lock file, of at most 1 MiB");
    }
    if (!allowed) {
        return call.refuse("rename", {policy::Action::rename, file}, refusal_for(allowed.error()));
    }
    TRY(checked(ftruncate(own.real.get(), 0)));
    TRY(checked(lseek(own.real.get(), 0, SEEK_SET)));
    return os::write_all(own.real.get(), text);
}

bool GitWrites::may_change_mode(const Lookup &lookup, const std::string &path, mode_t mode) const {
    return is_own_lock(lookup, path) || (((mode ^ lookup.status.st_mode) & 07777 & ~S_IXUSR) == 0 &&
                                         guard.kind_of(path) == GitFile::settings && guard.is_only_guarded(path));
}

} // namespace bulkhead::sandbox::supervisor
