// The product's C++ decision, asked as `why` and the agent would ask it.
#pragma once

#include "model.h"

#include <functional>

namespace model {

// Takes the paths that the workload sees outside any container. Gives the errno that is enforced, or 0.
using Decision = std::function<int(const Question &)>;

// Call it unconfined, with the node's mounts. Throws if the configuration does not load.
Decision load_decision(const nlohmann::json &world);

// Call it in a container that has mounted `top` at `point`. From then on the decision gives -1 where `why` would not
// find the same question from the container's paths.
void enter_container(const std::string &top, const std::string &point);

} // namespace model
