#include "sandbox/checkout/git_guard.h"

#include "base/fd.h"
#include "base/text.h"
#include "policy/decision/patterns.h"
#include "site/resolve.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

constexpr const char *runs_outside = "git would run or obey it outside the sandbox";

// In any letter case, which some filesystems ignore.
bool is_named(std::string_view path, std::initializer_list<std::string_view> names) {
    const std::string_view own = name_of(path);
    return std::ranges::any_of(names, [&](std::string_view name) {
        return std::ranges::equal(
            own, name, [](unsigned char one, unsigned char other) { return std::tolower(one) == std::tolower(other); });
    });
}

// An entry that cannot be examined counts as present, so that a `chmod` disables no check.
bool has_entry(std::string_view directory, std::string_view name) {
    struct stat status{};
    return lstat(child_of(directory, name).c_str(), &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

template <typename HasEntry> bool looks_like_git_directory(const HasEntry &has) {
    return has("objects") && has("refs") && (has("HEAD") || has("worktrees"));
}

template <typename Test> bool any_entry(const std::string &directory, const Test &test) {
    std::error_code error;
    const std::filesystem::directory_iterator entries(directory, error);
    return error ? error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory
                 : std::any_of(begin(entries), end(entries), test);
}

} // namespace

bool GitGuard::is_git_directory(const std::string &path) const {
    return is_named(path, {".git"}) || path == rules_.checkout.common_dir ||
           looks_like_git_directory([&](const char *name) { return has_entry(path, name); });
}

bool GitGuard::may_hold_secrets(const std::string &path) const {
    const GitFile kind = kind_of(path);
    return kind == GitFile::settings || kind == GitFile::lock || rules_.censored.contains(path);
}

bool GitGuard::is_only_guarded(const std::string &path) const {
    return (rights_with_patterns(rules_.listed, path) & BH_WRITE) != 0;
}

GitFile GitGuard::kind_of(const std::string &path) const {
    const auto unless_exempt = [&](std::string_view listed, GitFile kind) {
        return rules_.exempt.contains(std::string(listed)) ? GitFile::ordinary : kind;
    };
    for (std::string_view part = path; part.size() > 1; part = parent_of(part)) {
        if (is_named(part, {"hooks"}) && is_git_directory(std::string(parent_of(part)))) {
            const bool is_sample = parent_of(path) == part && path.ends_with(".sample");
            return is_sample ? GitFile::ordinary : unless_exempt(part, part == path ? GitFile::hooks : GitFile::hook);
        }
        for (const std::string &hooks : rules_.files.relative_hooks) {
            for (std::string_view ancestor = hooks; ancestor.size() > 1 && (part == path || ancestor == hooks);
                 ancestor = parent_of(ancestor)) {
                const std::string top(part.substr(0, part.size() - ancestor.size()));
                if (part.size() > ancestor.size() && part.ends_with(ancestor) &&
                    (has_entry(top, ".git") || is_git_directory(top))) {
                    return unless_exempt(top + hooks, part == path ? GitFile::hooks : GitFile::hook);
                }
            }
        }
    }
    const bool is_lock = is_named(path, {"config.lock", "config.worktree.lock"});
    const std::string_view file = std::string_view(path).substr(0, path.size() - (is_lock ? strlen(".lock") : 0));
    if (is_named(file, {"config.worktree"}) ||
        (is_named(file, {"config"}) && is_git_directory(std::string(parent_of(file))))) {
        return unless_exempt(file, is_lock ? GitFile::lock : GitFile::settings);
    }
    return is_named(path, {"commondir"}) ? unless_exempt(path, GitFile::commondir) : GitFile::ordinary;
}

bool GitGuard::completes_git_directory(const std::string &new_path) const {
    const std::string directory(parent_of(new_path));
    return is_named(new_path, {"objects", "refs", "HEAD", "worktrees"}) && !is_git_directory(directory) &&
           looks_like_git_directory(
               [&](const char *name) { return is_named(new_path, {name}) || has_entry(directory, name); });
}

std::string GitGuard::refusal_of_new_repository(const std::string &directory, bool is_git_directory) const {
    for (const std::string &hooks : rules_.files.relative_hooks) {
        const site::Resolved place = site::resolve(directory + hooks);
        if (!place.links.empty() || any_entry(place.path, [](const auto & /*entry*/) { return true; })) {
            return fmt::format("git would take {} for its hooks", quote(directory + hooks));
        }
    }
    if (!is_git_directory) {
        return "";
    }
    std::error_code missing;
    const std::string hooks = directory + "/hooks";
    if (std::filesystem::is_symlink(hooks, missing) ||
        any_entry(hooks, [](const auto &entry) { return entry.path().extension() != ".sample"; })) {
        return fmt::format("git would take {} for its hooks", quote(hooks));
    }
    return "";
}

// Why the name may not be created, by any call. Empty if it may.
std::string GitGuard::refusal_of_new_name(const std::string &path, Action action, bool is_plain) const {
    const GitFile kind = kind_of(path);
    if (kind != GitFile::ordinary && (kind != GitFile::hooks || action != Action::create)) {
        return runs_outside;
    }
    const std::string directory(parent_of(path));
    if (is_named(path, {".git"}) && (action == Action::symlink || !has_entry(directory, name_of(path)) || !is_plain)) {
        return action == Action::symlink ? runs_outside : refusal_of_new_repository(directory, false);
    }
    return completes_git_directory(path) ? refusal_of_new_repository(directory, true) : "";
}

// Why the file may not be renamed or linked. Empty if it may.
std::string GitGuard::refusal_of_source(const std::string &path, const policy::Question &question) const {
    if (const GitFile kind = kind_of(path); kind != GitFile::ordinary && kind != GitFile::hooks) {
        return runs_outside;
    }
    if (question.moves_plain_files) {
        return "";
    }
    const std::string &target = path == question.path ? question.new_path : question.path;
    std::error_code missing;
    if (is_named(target, {".git"}) && (std::filesystem::is_symlink(path, missing) || !is_git_directory(path))) {
        return runs_outside;
    }
    // A commondir holds ../.., which must stay a git directory.
    const auto has_commondir = [](const std::filesystem::path &entry) {
        return faccessat(AT_FDCWD, (entry / "commondir").c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno == EACCES;
    };
    const bool moves_commondir = is_named(path, {"worktrees"})
                                     ? any_entry(path, has_commondir)
                                     : is_named(parent_of(path), {"worktrees"}) && has_commondir(path);
    return moves_commondir ? "it would lead git to another directory's settings" : "";
}

policy::Verdict GitGuard::check(const policy::Question &question) const {
    const std::string &path = question.path;
    const Action action = question.action;
    const bool moves = action >= Action::link;
    std::string cause;
    for (const std::string *each : {&path, &question.new_path}) {
        if (nearest(later_files_, *each) != nullptr ||
            (action >= Action::symlink && !each->empty() && any_within(later_files_, *each, std::identity()))) {
            cause = runs_outside;
        }
    }
    const auto add = [&](std::string more) { cause = cause.empty() ? std::move(more) : cause; };
    if (moves) {
        add(refusal_of_source(path, question));
        add(refusal_of_new_name(question.new_path, action, question.moves_plain_files));
    }
    if (action == Action::exchange) {
        add(refusal_of_source(question.new_path, question));
    }
    if (action == Action::create || action == Action::symlink || action == Action::exchange) {
        add(refusal_of_new_name(path, action, question.moves_plain_files));
    } else if (const GitFile kind = moves ? GitFile::ordinary : kind_of(path);
               action == Action::remove ? kind == GitFile::lock : kind != GitFile::ordinary && kind != GitFile::hooks) {
        add(runs_outside);
    }
    if (cause.empty()) {
        return {};
    }
    return {BH_READ_ONLY, {}, {fmt::format("{}: {}", developer_origin, cause)}, "do it outside the sandbox"};
}

bool GitGuard::depends_on_disk(const policy::Question &question) const {
    const auto matters = [&](const std::string &path) {
        return is_named(path, {".git", "objects", "refs", "HEAD", "worktrees", "config", "config.lock", "commondir"}) ||
               strcasestr(path.c_str(), "/hooks") != nullptr ||
               std::ranges::any_of(rules_.files.relative_hooks,
                                   [&](const std::string &hooks) { return path.find(hooks) != std::string::npos; });
    };
    return (question.action >= Action::symlink && question.action != Action::remove && !question.moves_plain_files) ||
           matters(question.path) || (!question.new_path.empty() && matters(question.new_path));
}

Result<> GitGuard::check_settings(const std::string &file, std::string_view text) const {
    const std::string directory(parent_of(file));
    const Checkout &checkout = rules_.checkout;
    const bool is_users = directory == checkout.common_dir || directory == checkout.git_dir;
    if (const auto key = forbidden_change({directory, is_users}, TRY(parse_git_settings(read_file_head(file))),
                                          TRY(parse_git_settings(text)))) {
        return fail("{} is not among the settings that a workload may change", quote(*key));
    }
    return {};
}

Result<> GitGuard::prepare_for(const std::string &new_path) const {
    const std::string directory(parent_of(new_path));
    const std::string file = directory + "/config";
    struct stat status{};
    if (!completes_git_directory(new_path) || (lstat(file.c_str(), &status) != 0 && errno == ENOENT)) {
        return {};
    }
    const std::string text = read_file_head(file);
    if (!S_ISREG(status.st_mode) || std::cmp_not_equal(text.size(), status.st_size)) {
        return fail("git would take {} for its settings", quote(file));
    }
    if (const auto key = forbidden_change({directory}, {}, TRY(parse_git_settings(text)))) {
        return fail("git would obey {} in {}", quote(*key), quote(file));
    }
    if (unlink(file.c_str()) != 0) {
        return fail_errno("cannot replace {}", quote(file));
    }
    const os::Fd copy = TRY(os::open_file(file, O_WRONLY | O_CREAT | O_EXCL));
    fchmod(copy.get(), status.st_mode & 0666);
    return os::write_all(copy.get(), text);
}

std::string GitGuard::signature() const {
    std::string text;
    for (const char *name : {"/config", "/hooks"}) {
        struct stat status{};
        stat((rules_.checkout.common_dir + name).c_str(), &status);
        text += fmt::format("{} {} {} ", status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    return text;
}

void GitGuard::follow_changes() {
    std::string now = rules_.checkout.top.empty() ? "" : signature();
    if (now == signature_) {
        return;
    }
    signature_ = std::move(now);
    GitFiles files = git_files_of(rules_.checkout, rules_.listed);
    rules_.files.relative_hooks.merge(files.relative_hooks);
    for (const std::string &path : files.paths) {
        // A new worktree may be the workload's own, in its private /tmp.
        if (!rules_.exempt.contains(path) && parent_of(path) != rules_.checkout.common_dir + "/worktrees" &&
            rules_.files.paths.insert(path).second) {
            const site::Resolved place = site::resolve(path);
            later_files_.emplace(place.path, true);
            for (const std::string &link : place.links) {
                later_files_.emplace(link, true);
            }
        }
    }
}

} // namespace bulkhead::sandbox
