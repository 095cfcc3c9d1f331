// What the `developer` preset adds that depends on the user and the checkout.
#pragma once

#include "sandbox/spec/spec.h"

namespace bulkhead::sandbox {

// The origin of the patterns for a checkout's settings.
inline constexpr const char *runs_outside_origin = "preset developer, since programs outside run it";

Result<> add_developer_rules(Spec &spec);

// The checkout's cache under `developer`, and the home that a policy asks for.
void add_state(Spec &spec);

} // namespace bulkhead::sandbox
