// For the unit tests and the fuzzer.
#pragma once

#include "agent/maps/automaton.h"

#include <algorithm>
#include <optional>

namespace bulkhead {

// As bpf/automaton.h does. Returns the rights that are left.
inline unsigned run_automaton(const maps::Automaton &automaton, std::string_view file, size_t starts) {
    const auto step = [&](unsigned state, unsigned symbol) {
        const auto found = std::ranges::find_if(
            automaton.steps, [&](const auto &each) { return each.state == state && each.symbol == symbol; });
        return found != automaton.steps.end() ? std::optional(*found) : std::nullopt;
    };
    const maps::Automaton::Step none{.rights = BH_RIGHTS};
    unsigned rights = BH_RIGHTS;
    for (unsigned state = BH_FIRST_STATE; file != "/"; file = parent_of(file)) {
        for (const unsigned char byte : name_of(file)) {
            state = step(state, byte).value_or(step(state, BH_OTHER_BYTE).value_or(none)).value;
        }
        rights &= step(state, BH_MATCH).value_or(none).rights;
        starts -= starts > 0 ? 1 : 0;
        state = step(state, starts > 0 ? BH_NEXT_NAME : BH_LAST_NAMES).value_or(none).value;
    }
    return rights;
}

} // namespace bulkhead
