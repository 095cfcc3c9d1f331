// Each gives one parser an input, and calls require() on what must hold of the result.
#pragma once

#include <cstdlib>
#include <string>

namespace bulkhead::fuzz {

inline void require(bool holds) {
    if (!holds) {
        abort();
    }
}

void try_git(const std::string &input);
void try_headers(const std::string &input);
void try_log(const std::string &input);
void try_map(const std::string &input);
void try_mountinfo(const std::string &input);
void try_nri(const std::string &input);
void try_patterns(const std::string &input);
void try_policy(const std::string &input);
void try_protocol(const std::string &input);

} // namespace bulkhead::fuzz
