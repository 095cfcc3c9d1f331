#include "sandbox/supervisor/verdicts.h"

#include "base/text.h"
#include "policy/decision/glob.h"
#include "policy/decision/patterns.h"

#include <algorithm>

namespace bulkhead::sandbox::supervisor {

constexpr size_t max_remembered = size_t{1} << 16;

void VerdictCache::add_names_of(std::string_view path) {
    for (std::string &name : split(policy::place_of(path), '/')) {
        names_.insert(std::move(name));
    }
    if (policy::is_pattern(path)) {
        const policy::Pattern pattern = policy::Pattern::of(path);
        globs_.insert({pattern.first, pattern.last});
    }
}

void VerdictCache::gather_names() {
    const auto add_keys = [&](const auto &map) {
        for (const auto &[path, unused] : map) {
            add_names_of(path);
        }
    };
    const policy::Subject &subject = plan_.subject;
    const policy::Owners &owners = plan_.host.owners;
    std::ranges::for_each(subject.sandboxes, add_keys);
    add_keys(subject.project_rules.value_or(policy::RuleSet()));
    add_keys(owners.roots());
    add_keys(owners.partitions());
    add_keys(owners.snapshot_names());
    for (const policy::Mounts *mounts :
         {&plan_.host.mounts, subject.mount_table ? &*subject.mount_table : &plan_.host.mounts}) {
        for (const std::string &point : mounts->points()) {
            add_names_of(point);
            for (const policy::FsPath &trail : mounts->fs_paths_to(point)) {
                add_names_of(trail.path);
            }
        }
    }
}

// decide() itself treats some names with a leading dot specially: those of snapshots, and of deleted files on NFS.
bool VerdictCache::is_plain(std::string_view name) const {
    return !name.empty() && !name.starts_with('.') && !names_.contains(name) &&
           std::ranges::none_of(globs_, [&](const std::string &glob) { return policy::glob_matches(glob, name); });
}

policy::Verdict VerdictCache::ask(const policy::Question &question) {
    std::call_once(has_names_, &VerdictCache::gather_names, this);
    const bool is_simple = question.new_path.empty() && question.type == policy::FileType::ordinary;
    const std::string_view name = bulkhead::name_of(question.path);
    std::string key = fmt::format("{}{}{}", static_cast<int>(question.action), parent_of(question.path), '\0');
    key += is_plain(name) ? "/" : name;
    if (const std::scoped_lock lock(mutex_); is_simple && allowed_.contains(key)) {
        return {};
    }
    policy::Verdict verdict = decide(plan_.node(), plan_.subject, question);
    if (verdict.refuses() && verdict.is_enforced) {
        return verdict;
    }
    if (const std::scoped_lock lock(mutex_); is_simple) {
        if (allowed_.size() == max_remembered) {
            allowed_.clear();
        }
        allowed_.insert(std::move(key));
    }
    return {};
}

} // namespace bulkhead::sandbox::supervisor
