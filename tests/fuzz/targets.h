// Each gives one parser an input, and calls require() on what must hold of the result.
#pragma once

#include <cstdlib>
#include <map>
#include <string>

namespace bulkhead::fuzz {

inline void require(bool holds) {
    if (!holds) {
        abort();
    }
}

void try_git(const std::string &input);
void try_headers(const std::string &input);
void try_http(const std::string &input);
void try_log(const std::string &input);
void try_map(const std::string &input);
void try_mountinfo(const std::string &input);
void try_nri(const std::string &input);
void try_opening(const std::string &input);
void try_packets(const std::string &input);
void try_patterns(const std::string &input);
void try_policy(const std::string &input);
void try_protocol(const std::string &input);

inline const std::map<std::string, void (*)(const std::string &)> targets = {
    {"git", try_git},         {"headers", try_headers},     {"http", try_http},     {"log", try_log},
    {"map", try_map},         {"mountinfo", try_mountinfo}, {"nri", try_nri},       {"opening", try_opening},
    {"packets", try_packets}, {"patterns", try_patterns},   {"policy", try_policy}, {"protocol", try_protocol}};

} // namespace bulkhead::fuzz
