// The decision's types as JSON, for the agent's socket and for the records that it pins.
#pragma once

#include "policy/decision/subject.h"

#include <nlohmann/json.hpp>

namespace bulkhead::policy {

inline void to_json(nlohmann::json &value, const Origin &origin) {
    value = origin.text();
}

inline void from_json(const nlohmann::json &value, Origin &origin) {
    origin = value.get<std::string>();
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
