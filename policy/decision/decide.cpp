#include "policy/decision/decide.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

struct Judge {
    const Owners &owners;
    const Workload &workload;

    // Rules 1 to 4.
    [[nodiscard]] Verdict object(std::string_view path, unsigned need) const {
        if (owners.is_foreign(workload.project, path)) {
            return {BH_CROSS_PROJECT, std::string(path)};
        }
        for (const RuleSet &set : workload.sets) {
            const auto *rule = nearest(set, path);
            if (rule == nullptr && need != 0) {
                return {BH_UNDECLARED, std::string(path)};
            }
            if (const bh_reason reason = bh_shortfall(rights_at(set, path), need); reason != BH_ALLOWED) {
                return {reason, std::string(path), rule->second.origin};
            }
        }
        return {};
    }

    [[nodiscard]] Verdict name(std::string_view path) const {
        const Verdict verdict = object(path, BH_WRITE);
        return verdict.refuses() || path == "/" ? verdict : object(parent_of(path), BH_WRITE);
    }

    [[nodiscard]] Verdict unpin(std::string_view path) const {
        const auto pins = [&](const RuleSet &set) {
            return any_within(set, path, [](const Rule &rule) { return rule.pinned; });
        };
        const bool is_pinned = owners.is_pinned(path) || std::ranges::any_of(workload.sets, pins);
        return is_pinned ? Verdict{BH_PROTECTED, std::string(path)} : Verdict{};
    }

    [[nodiscard]] Verdict gain(std::string_view from, std::string_view to) const {
        const auto gains = [&](const RuleSet &set) {
            return (rights_at(set, to) & ~rights_at(set, from) & ~unsigned{BH_OWN_TERMINALS}) != 0;
        };
        const bool changes_owner = owners.root_of(from).has_value() != owners.root_of(to).has_value();
        return changes_owner || std::ranges::any_of(workload.sets, gains) ? Verdict{BH_GAINS_RIGHTS, std::string(from)}
                                                                          : Verdict{};
    }
};

Verdict first_refusal(std::initializer_list<Verdict> verdicts) {
    const auto *found = std::ranges::find_if(verdicts, &Verdict::refuses);
    return found == verdicts.end() ? Verdict{} : *found;
}

} // namespace

int Verdict::error() const {
    switch (reason) {
    case BH_ALLOWED:
        return 0;
    case BH_CROSS_PROJECT:
    case BH_LOOKUP:
        return ENOENT;
    case BH_GAINS_RIGHTS:
        return EXDEV;
    default:
        return EACCES;
    }
}

Verdict decide(const Owners &owners, const Workload &workload, Action action, std::string_view path,
               std::string_view new_path) {
    const Judge judge{owners, workload};
    switch (action) {
    case Action::inspect:
        return judge.object(path, 0);
    case Action::read:
        return judge.object(path, BH_READ);
    case Action::write:
        return judge.object(path, BH_WRITE);
    case Action::execute:
        return judge.object(path, BH_READ | BH_EXECUTE);
    case Action::create:
        return judge.name(path);
    case Action::symlink:
    case Action::remove:
        return first_refusal({judge.name(path), judge.unpin(path)});
    case Action::link:
        return first_refusal({judge.object(path, 0), judge.object(new_path, 0), judge.object(path, BH_READ),
                              judge.name(new_path), judge.unpin(new_path), judge.gain(path, new_path)});
    case Action::rename:
    case Action::exchange:
        break;
    }
    return first_refusal({judge.object(path, 0), judge.object(new_path, 0), judge.name(path), judge.name(new_path),
                          judge.unpin(path), judge.unpin(new_path), judge.gain(path, new_path),
                          action == Action::exchange ? judge.gain(new_path, path) : Verdict{}});
}

} // namespace bulkhead::policy
