#include "policy/decision/rules.h"

#include "base/text.h"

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
    case Kind::deny:
        return 0;
    case Kind::private_tmp: // granting the path itself would share what lies there
    case Kind::no_execute:
    case Kind::socket:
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

// A preset never takes away what the file grants around it.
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

void apply_modifier(const Entry &entry, unsigned around, std::optional<Rule> &rule) {
    const unsigned rights = rule ? rule->rights : around;
    if (entry.kind == Kind::no_execute && (rights & BH_EXECUTE) != 0) {
        rule = Rule{rights & ~unsigned{BH_EXECUTE}, entry.origin.text()};
    } else if (entry.kind == Kind::socket) {
        rule = rule.value_or(Rule{.origin = entry.origin.text(), .from_preset = entry.from_preset});
        rule->rights = rights | BH_CONNECT;
    }
}

} // namespace

RuleSet compile_rules(const Entries &entries) {
    PathMap<Group> groups;
    for (const Entry &entry : entries) {
        groups[entry.path].push_back(&entry);
    }
    RuleSet rules;
    RuleSet listed;
    for (const auto &[path, group] : groups) { // a directory sorts before what it holds
        std::optional<Rule> rule = listed_rule(group);
        if (rule) {
            listed[path] = *rule;
        }
        const auto *nearest_listed = nearest(listed, path);
        const bool is_denied = nearest_listed != nullptr && nearest_listed->second.rights == 0;
        if (!rule && !is_denied) {
            rule = preset_rule(group, rights_at(listed, path));
        }
        const unsigned around = rights_at(rules, path);
        for (const Entry *entry : group) {
            if (!entry->from_preset || !is_denied) {
                apply_modifier(*entry, around, rule);
            }
        }
        if (rule) {
            rule->is_protected = ((rule->rights ^ around) & (rule->from_preset ? read_write_rights : ~0U)) != 0;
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

std::string describe_rights(unsigned rights) {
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
