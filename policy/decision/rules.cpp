#include "policy/decision/rules.h"

#include "base/text.h"
#include "policy/decision/patterns.h"
#include "policy/decision/snapshots.h"

#include <optional>

namespace bulkhead::policy {
namespace {

using Group = std::vector<const Entry *>; // the entries of one path

std::optional<unsigned> rights_of(Kind kind) {
    switch (kind) {
    case Kind::read_only:
        return read_only_rights;
    case Kind::read_write:
        return read_write_rights;
    case Kind::terminals:
        return read_write_rights | BH_OWN_TERMINALS;
    case Kind::share:
        return read_only_rights | BH_SHARED;
    case Kind::ancestor:
        return BH_SHARED;
    case Kind::deny:
        return 0;
    case Kind::private_tmp: // granting the path itself would share what lies there
    case Kind::no_execute:
    case Kind::no_write:
    case Kind::socket:
    case Kind::except:
        break;
    }
    return std::nullopt;
}

// Two listed paths can lead to one place through a symlink. The stricter holds.
std::optional<Rule> listed_rule(const Group &group) {
    std::optional<Rule> rule;
    for (const Entry *entry : group) {
        const auto rights = rights_of(entry->kind);
        if (rights && !entry->from_preset && (!rule || *rights < rule->rights)) {
            rule = Rule{*rights, entry->origin.text()};
        }
    }
    return rule;
}

// A preset never takes away what the policy's own rules grant above its path.
std::optional<Rule> preset_rule(const Group &group, unsigned listed_rights) {
    std::optional<Rule> rule;
    for (const Entry *entry : group) {
        const auto rights = rights_of(entry->kind);
        if (rights && entry->from_preset && (!rule || *rights > rule->rights)) {
            rule = Rule{.rights = *rights | listed_rights, .origin = entry->origin.text(), .from_preset = true};
        }
    }
    if (rule && (listed_rights & BH_WRITE) != 0) {
        rule->rights &= ~unsigned{BH_OWN_TERMINALS};
    }
    return rule;
}

unsigned rights_left_by(Kind kind) {
    return kind == Kind::deny ? 0 : BH_RIGHTS & ~unsigned{kind == Kind::no_execute ? BH_EXECUTE : BH_WRITE};
}

void add_pattern(const Entry &entry, RuleSet &rules) {
    const auto add = [&](const std::string &path, bool is_implied) {
        const Rule fresh{BH_RIGHTS | BH_EXCEPTION, entry.origin.text(), true, is_implied};
        Rule &rule = rules.try_emplace(path, fresh).first->second;
        if (entry.kind != Kind::except) { // if symlinks make it coincide with an exception, the restriction wins
            rule = is_exception(rule) ? fresh : rule;
            rule.rights &= rights_left_by(entry.kind);
            rule.rights |=
                entry.from_preset && entry.kind == Kind::read_only && rule.rights != 0 ? BH_DESPITE_EXCEPTIONS : 0;
        }
    };
    add(entry.path, false);
    // A snapshot of the first component would show the last under another name.
    if (Pattern pattern = Pattern::of(entry.path); entry.kind == Kind::deny && !pattern.first.empty()) {
        for (const auto &[name, count] : usual_snapshot_names()) {
            pattern.last = name;
            add(pattern.path(), true);
        }
    }
}

void apply_modifier(const Entry &entry, unsigned inherited, std::optional<Rule> &rule) {
    const unsigned rights = rule ? rule->rights : inherited;
    if (entry.kind == Kind::no_execute || entry.kind == Kind::no_write) {
        if (const unsigned left = rights & (rights_left_by(entry.kind) | BH_SHARED); left != rights) {
            rule = Rule{.rights = left, .origin = entry.origin.text(), .from_preset = entry.from_preset};
        }
    } else if (entry.kind == Kind::socket) {
        rule = rule.value_or(Rule{.origin = entry.origin.text(), .from_preset = entry.from_preset});
        rule->rights = rights | BH_CONNECT;
    }
}

} // namespace

RuleSet compile_rules(const Entries &entries) {
    PathMap<Group> groups;
    RuleSet rules;
    for (const Entry &entry : entries) {
        is_pattern(entry.path) ? add_pattern(entry, rules) : groups[entry.path].push_back(&entry);
    }
    const bool has_patterns = !rules.empty();
    RuleSet listed;
    for (const auto &[path, group] : groups) { // a directory sorts before what it holds
        std::optional<Rule> rule = listed_rule(group);
        if (rule) {
            listed[path] = *rule;
        }
        const auto *nearest_listed = nearest(listed, path);
        const bool is_denied = nearest_listed != nullptr && nearest_listed->second.rights == 0;
        if (!rule && !is_denied) {
            rule = preset_rule(group, nearest_listed != nullptr ? nearest_listed->second.rights : 0);
            if (rule && has_patterns) { // a preset yields to a pattern, as it does to a path
                rule->rights &= left_by_patterns(
                    rules, path, nearest_listed != nullptr ? depth_below(nearest_listed->first, path) : SIZE_MAX);
            }
        }
        const unsigned inherited = has_patterns ? rights_with_patterns(rules, path) : rights_at(rules, path);
        for (const Entry *entry : group) {
            if (!entry->from_preset || !is_denied) {
                apply_modifier(*entry, inherited, rule);
            }
        }
        if (rule) {
            rule->is_protected = ((rule->rights ^ inherited) & (rule->from_preset ? read_write_rights : ~0U)) != 0;
            rules.emplace(path, std::move(*rule));
        }
    }
    return rules;
}

Entries with_private_mounted(Entries entries) {
    for (Entry &entry : entries) {
        entry.kind = entry.kind == Kind::private_tmp ? Kind::read_write : entry.kind;
    }
    return entries;
}

unsigned rights_at(const RuleSet &rules, std::string_view path) {
    const auto *rule = nearest(rules, path);
    return rule != nullptr ? rule->second.rights : 0;
}

unsigned rights_above(const RuleSet &rules, std::string_view path) {
    unsigned rights = 0;
    while (!(path = parent_of(path)).empty()) {
        rights |= rights_at(rules, path);
    }
    return rights;
}

std::string describe_rule(std::string_view path, const Rule &rule) {
    if (is_exception(rule)) {
        return "except";
    }
    if (!is_pattern(path) || rule.rights == 0) {
        return describe_rights(rule.rights);
    }
    return (rule.rights & BH_WRITE) != 0 ? "no_execute" : describe_rights(rule.rights & read_only_rights);
}

std::string describe_rights(unsigned rights) {
    if ((rights & BH_SHARED) != 0) {
        return (rights & BH_READ) != 0 ? "shared" : "on the way to a share";
    }
    std::vector<std::string> words;
    if ((rights & BH_READ) != 0) {
        words.emplace_back((rights & BH_WRITE) != 0 ? "read_write" : "read_only");
        if ((rights & BH_EXECUTE) == 0) {
            words.emplace_back("no_execute");
        }
    }
    if ((rights & BH_OWN_TERMINALS) != 0) {
        words = {"own_terminals"};
    }
    if ((rights & BH_CONNECT) != 0) {
        words.emplace_back("socket");
    }
    return words.empty() ? "deny" : joined(words, ",");
}

} // namespace bulkhead::policy
