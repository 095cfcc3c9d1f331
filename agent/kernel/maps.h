// The interfaces of agent/maps, over the loaded programs. Those must outlive them.
#pragma once

#include "agent/kernel/programs.h"
#include "agent/maps/maps.h"

namespace bulkhead::kernel {

std::unique_ptr<maps::Bindings> open_bindings(const Programs &programs);
std::unique_ptr<maps::Locator> open_locator(const Programs &programs);
std::unique_ptr<maps::PinnedStore> open_pinned_store(const Programs &programs);
std::unique_ptr<maps::Generations> open_generations(const Programs &programs);
std::unique_ptr<maps::Machine> open_machine(const Programs &programs);
Result<std::unique_ptr<maps::Edges>> open_edges(const Programs &programs);

} // namespace bulkhead::kernel
