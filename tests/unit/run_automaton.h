// For the unit tests and the fuzzer.
#pragma once

#include "compile/automaton.h"

#include <algorithm>
#include <optional>

namespace bulkhead {

struct AutomatonResult {
    unsigned rights = BH_RIGHTS; // that are left
    size_t excepted = 0;         // of the file's last names
};

// As bpf/automaton.h does.
inline AutomatonResult run_automaton(const compile::Automaton &automaton, std::string_view file, size_t starts,
                                     size_t skips = 0) {
    const auto step = [&](unsigned state, unsigned symbol) {
        const auto found = std::ranges::find_if(
            automaton.steps, [&](const auto &each) { return each.state == state && each.symbol == symbol; });
        return found != automaton.steps.end() ? std::optional(*found) : std::nullopt;
    };
    const compile::Automaton::Step none{.rights = BH_RIGHTS};
    AutomatonResult result;
    unsigned state = skips > 0 ? 0 : BH_FIRST_STATE;
    for (size_t count = 1; file != "/"; count++, file = parent_of(file)) {
        for (const unsigned char byte : name_of(file)) {
            state = step(state, byte).value_or(step(state, BH_OTHER_BYTE).value_or(none)).value;
        }
        if (const auto match = step(state, BH_MATCH); match && match->rights == BH_RIGHTS) {
            result.excepted = match->value == BH_SNAPSHOT_NAME ? 0 : count + BH_ONE_COMPONENT - match->value;
        } else if (match) {
            result.rights &= match->rights;
        }
        starts -= starts > 0 ? 1 : 0;
        state = count < skips ? 0 : step(state, starts > 0 ? BH_NEXT_NAME : BH_LAST_NAMES).value_or(none).value;
    }
    return result;
}

} // namespace bulkhead
