// The decision's types as JSON, for the agent's socket and for its handover.
#pragma once

#include "policy/decision/subject.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace bulkhead::policy {

inline void to_json(nlohmann::json &value, const Origin &origin) {
    value = origin.text();
}

inline void from_json(const nlohmann::json &value, Origin &origin) {
    origin = value.get<std::string>();
}

// Programs of two releases meet in an upgrade, so each kind keeps its number, which is its place here.
inline constexpr std::array numbered_kinds = {Kind::read_only,   Kind::read_write, Kind::deny,      Kind::no_execute,
                                              Kind::private_tmp, Kind::socket,     Kind::terminals, Kind::no_write,
                                              Kind::share,       Kind::way,        Kind::except};

inline void to_json(nlohmann::json &value, Kind kind) {
    value = std::ranges::find(numbered_kinds, kind) - numbered_kinds.begin();
}

inline void from_json(const nlohmann::json &value, Kind &kind) {
    const auto number = value.get<size_t>();
    kind = number < numbered_kinds.size() ? numbered_kinds.at(number) : Kind::deny;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, kind, path, origin, from_preset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(View, source, target, origin)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rule, rights, origin)

// Not as an object: its keys would have to be Unicode.
inline void to_json(nlohmann::json &value, const RuleSet &rules) {
    value = std::vector<std::pair<std::string, Rule>>(rules.begin(), rules.end());
}

inline void from_json(const nlohmann::json &value, RuleSet &rules) {
    const auto pairs = value.get<std::vector<std::pair<std::string, Rule>>>();
    rules = {pairs.begin(), pairs.end()};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OwnMounts, views, private_directories, kept)

} // namespace bulkhead::policy
