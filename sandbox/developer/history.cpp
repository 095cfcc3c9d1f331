#include "sandbox/developer/history.h"

#include "base/fd.h"
#include "base/text.h"
#include "policy/decision/patterns.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

constexpr const char *max_commits = "--max-count=5000"; // about a second in a large repository
constexpr size_t max_named_files = 3;

struct HistoryMemory {
    std::vector<std::string> pathspecs, tips;
    std::set<std::string> named;

    bool operator==(const HistoryMemory &) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HistoryMemory, pathspecs, tips, named)

// CBOR, since a path need not be UTF-8.
HistoryMemory recall(const std::string &file) try {
    return nlohmann::json::from_cbor(read_file_head(file)).get<HistoryMemory>();
} catch (const nlohmann::json::exception &) {
    return {};
}

// They match at least what the rules deny.
std::vector<std::string> pathspecs_for(const std::string &top, const policy::RuleSet &rules) {
    std::vector<std::string> pathspecs;
    for (const auto &[path, rule] : rules) {
        if (rule.rights != 0) {
            continue;
        }
        if (!policy::is_pattern(path) && path != top && is_within(path, top)) {
            pathspecs.push_back(":(literal)" + path.substr(top.size() + 1));
        } else if (const std::string_view place = policy::place_of(path);
                   policy::is_pattern(path) && (is_within(place, top) || is_within(top, place))) {
            const std::string glob = ":(glob)**/" + policy::Pattern::of(path).last;
            pathspecs.insert(pathspecs.end(), {glob, glob + "/**"});
        }
    }
    return pathspecs;
}

// Each file, with the oldest of the commits in the listing that adds it.
void read_additions(const std::string &listing, std::map<std::string, std::string> &commits) {
    std::string commit;
    for (const std::string &item : split(listing, '\0')) {
        if (item.starts_with('/')) {
            commit = item.substr(1);
        } else {
            commits[item.substr(item.starts_with('\n') ? 1 : 0)] = commit;
        }
    }
}

std::map<std::string, std::string> added_files(const std::string &git_dir, const HistoryMemory &now,
                                               const std::vector<std::string> &seen_tips) {
    std::string revisions = joined(now.tips, "\n") + '\n';
    for (const std::string &tip : seen_tips) {
        revisions += fmt::format("^{}\n", tip);
    }
    const std::string commits =
        read_repository(git_dir, {"rev-list", "--ignore-missing", max_commits, "--stdin"}, revisions);
    std::vector<std::string> words = {"diff-tree",    "--stdin",         "-r",          "--root",
                                      "--no-renames", "--diff-filter=A", "--name-only", "-z",
                                      "--abbrev",     "--format=/%h",    "--"};
    std::ranges::copy(now.pathspecs, std::back_inserter(words));
    std::map<std::string, std::string> files;
    if (seen_tips.empty()) { // what is still tracked may be older than those commits
        for (const std::string &name :
             split(read_repository(git_dir, {"ls-tree", "-r", "-z", "--name-only", "HEAD"}), '\0')) {
            files[name] = "HEAD";
        }
    }
    read_additions(commits.empty() ? "" : read_repository(git_dir, words, commits), files);
    return files;
}

} // namespace

std::vector<std::string> denied_files_in_history(const Checkout &checkout, const policy::RuleSet &rules,
                                                 const std::string &memory) {
    const HistoryMemory before = recall(memory);
    HistoryMemory now{.pathspecs = pathspecs_for(checkout.top, rules), .named = before.named};
    if (now.pathspecs.empty()) {
        return {};
    }
    now.tips = split(read_repository(checkout.git_dir, {"rev-list", "--all", "--no-walk", "--max-count=1000"}), '\n');
    if (now.tips.empty() || now == before) {
        return {};
    }
    std::vector<std::string> found;
    for (const auto &[name, commit] : added_files(
             checkout.git_dir, now, now.pathspecs == before.pathspecs ? before.tips : std::vector<std::string>())) {
        if (rights_with_patterns(rules, child_of(checkout.top, name)) == 0 && now.named.insert(name).second) {
            found.push_back(fmt::format("{} (commit {})", quote(name), commit));
        }
    }
    if (std::string bytes; !memory.empty()) {
        nlohmann::json::to_cbor(now, bytes);
        static_cast<void>(os::replace_file(memory, bytes, 0600)); // or else it is said again
    }
    if (found.empty()) {
        return {};
    }
    const size_t more = found.size() - std::min(found.size(), max_named_files);
    found.resize(found.size() - more);
    return {fmt::format("git's history, which the command can read, holds what the rules deny: {}{}; replace any "
                        "secret in it",
                        joined(found, ", "), more != 0 ? fmt::format(" and {} more", more) : "")};
}

} // namespace bulkhead::sandbox
