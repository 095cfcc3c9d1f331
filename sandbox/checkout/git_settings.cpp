#include "sandbox/checkout/git_settings.h"

#include "base/text.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

// No value of these names a program or a file, but for those that is_harmless() looks at first.
constexpr std::string_view plain_keys =
    "add.* advice.* am.* apply.* branch.* checkout.* clean.* color.* column.* commit.cleanup commit.verbose "
    "core.abbrev "
    "core.autocrlf core.bare core.commentchar core.eol core.filemode core.ignorecase core.logallrefupdates "
    "core.precomposeunicode core.quotepath core.repositoryformatversion core.safecrlf core.sparsecheckout "
    "core.sparsecheckoutcone core.splitindex core.symlinks core.untrackedcache core.whitespace diff.algorithm "
    "diff.ignoresubmodules diff.noprefix diff.renames diff.submodule extensions.objectformat "
    "extensions.relativeworktrees extensions.worktreeconfig fetch.prune fetch.recursesubmodules format.pretty "
    "format.useautobase gc.auto grep.* i18n.* index.* init.defaultbranch lfs.repositoryformatversion log.* "
    "merge.conflictstyle merge.ff notes.* pull.ff pull.rebase push.autosetupremote push.default rebase.* "
    "remote.*.fetch remote.*.partialclonefilter remote.*.promisor remote.*.prune remote.*.tagopt rerere.* stash.* "
    "status.* submodule.* tag.sort user.email user.name worktree.*";

bool is_one_of(const std::string &key, std::string_view globs) {
    return std::ranges::any_of(split(globs, ' '),
                               [&](const std::string &glob) { return fnmatch(glob.c_str(), key.c_str(), 0) == 0; });
}

// Any other scheme, and NAME::ADDRESS, runs git-remote-NAME. A word that starts with a dash could be an option of ssh.
bool is_plain_url(std::string_view url) {
    const bool has_plain_scheme = url.find("://") == std::string_view::npos ||
                                  starts_with_any(url, {"https://", "http://", "ssh://", "git://", "file://"});
    return has_plain_scheme && !url.starts_with('-') && url.find("://-") == std::string_view::npos &&
           url.substr(0, url.find_first_of("/[")).find("::") == std::string_view::npos &&
           url.find_first_of("\n\r`$;|&") == std::string_view::npos;
}

// Whether core.worktree lies beside the outermost .git. Git would write a checkout into any directory that it names.
bool is_submodules_worktree(const std::string &directory, const std::string &value) {
    const size_t top = directory.find("/.git/");
    const std::string target = (std::filesystem::path(directory) / value).lexically_normal();
    return top != std::string::npos && target.starts_with(directory.substr(0, top + 1));
}

bool is_harmless(const SettingsFile &file, const GitSetting &setting) {
    const auto &[key, value] = setting;
    if (is_one_of(key, "branch.*.remote branch.*.pushremote remote.pushdefault")) { // a name, or else a URL
        return file.is_users ? value.find(':') == std::string::npos && !value.starts_with('-') : is_plain_url(value);
    }
    if (is_one_of(key, "remote.*.url remote.*.pushurl remote.*.push remote.*.mirror")) {
        return !file.is_users && is_plain_url(value);
    }
    if (is_one_of(key, "submodule.*.url")) {
        return is_plain_url(value);
    }
    if (is_one_of(key, "submodule.*.update")) {
        return !value.starts_with('!');
    }
    // The first can name a strategy, which is a program, and the second can add `exec` lines to a rebase.
    if (is_one_of(key, "branch.*.mergeoptions rebase.instructionformat")) {
        return false;
    }
    if (key == "extensions.refstorage") {
        return value == "files" || value == "reftable";
    }
    return key == "core.worktree" ? !file.is_users && is_submodules_worktree(file.directory, value)
                                  : is_one_of(key, plain_keys);
}

} // namespace

std::optional<std::string> forbidden_change(const SettingsFile &file, std::vector<GitSetting> before,
                                            std::vector<GitSetting> after) {
    for (auto *settings : {&before, &after}) {
        std::erase_if(*settings, [&](const GitSetting &setting) { return is_harmless(file, setting); });
    }
    const auto [old_one, new_one] = std::ranges::mismatch(before, after);
    if (old_one == before.end() && new_one == after.end()) {
        return std::nullopt;
    }
    return after.size() >= before.size() ? new_one->key : old_one->key;
}

} // namespace bulkhead::sandbox
