// What a sandbox is asked to be: its policy file and its flags, and what follows from where it starts.
#pragma once

#include "sandbox/checkout/checkout.h"
#include "sandbox/developer/settings.h"
#include "sandbox/developer/state.h"
#include "sandbox/spec/context.h"
#include "sandbox/spec/identity.h"

namespace bulkhead::sandbox {

struct Spec {
    Options options;
    policy::SandboxPolicy policy;      // with the flags
    bool has_rules = false;            // false where the project's rules stand alone
    policy::Entries project_additions; // in that case, entries to add to the project's
    policy::Entries personal;          // the project's rules with ${USER} or ${HOME}, for this user
    PathMap<bool> to_make;             // the paths of --rw, should they be missing. True for a directory
    Identity identity;
    std::string directory;       // the working one; empty if it is gone
    std::string home;            // as programs find it; empty if there is none
    std::optional<GitRules> git; // under `developer`
    UserSettings settings;       // likewise
    std::optional<CheckoutState> state;
    std::vector<std::string> notes;
    std::string certificates; // the relay's directory of them, or empty

    [[nodiscard]] std::string top() const; // of the checkout around the working directory, or empty
};

Result<Spec> read_spec(const Options &options, const Context &context);

// Whether the options ask for rules beside a project's.
bool narrows_project(const Options &options);

// The rules that the options would add to a process that is confined already, and so cannot mount.
Result<policy::RuleSet> nested_rules(const Options &options, const site::OnDisk &on_disk);

// Whether --rw makes a file of a missing path that is spelled so, and not a directory.
bool names_a_file(std::string_view text);

} // namespace bulkhead::sandbox
