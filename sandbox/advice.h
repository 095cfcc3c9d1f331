// What `why` and `run` tell a user to do about a refusal.
#pragma once

#include "sandbox/plan/plan.h"
#include "site/inquiry.h"

namespace bulkhead::sandbox {

// A workload chooses the names in its refusals, and the user pastes the advice into a shell.
std::string shell_word(const std::string &text);

struct Grant {
    std::string flag, path; // such as --rw, and its value
    std::string to_touch;   // a file to make first, where --rw would make a directory of it

    [[nodiscard]] Options added_to(Options options) const;
    [[nodiscard]] std::string advice() const;
};

// The narrowest flag for the access. The error says why none is advised: it would open keys or start-up files.
Result<Grant> narrowest_grant(const policy::Inquiry &inquiry);

// For a command that execvp(3) has refused with EACCES inside the sandbox. Empty if no rule is the cause.
std::string advice_to_execute(const Plan &plan, const std::string &command);

} // namespace bulkhead::sandbox
