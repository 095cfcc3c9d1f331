// Which of the caller's variables a sandbox's command gets.
#pragma once

#include "policy/decision/origin.h"

#include <map>
#include <string>
#include <vector>

namespace bulkhead::policy {

struct Environment {
    struct Text {
        std::string text;
        Origin origin;
    };

    bool is_filtered = false; // or else the command inherits every variable
    Origin origin;
    std::vector<Text> keep;          // globs
    std::map<std::string, Text> set; // by name
};

enum class VariableFate {
    dropped,
    harmless, // it passes, without any password that a URL in it has
    kept,
    set,
};

struct VariableVerdict {
    VariableFate fate;
    std::string rule;
};

VariableVerdict decide_variable(const Environment &environment, const std::string &name);

// Whether a variable or a setting of that name is likely to hold a secret.
bool is_secret_name(std::string_view name);

} // namespace bulkhead::policy
