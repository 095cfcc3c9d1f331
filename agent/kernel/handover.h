// Text that an agent leaves for its successor. It is pinned with the ids that it explains, so
// neither can outlive the other.
#pragma once

#include "agent/kernel/programs.h"

#include <map>

namespace bulkhead::kernel {

enum class Note : uint32_t { project_name = 1, sandbox = 2, workload = 3 };

Result<> write_note(const Programs &programs, Note kind, uint64_t id, std::string_view text);
void erase_note(const Programs &programs, Note kind, uint64_t id);
std::map<uint64_t, std::string> read_notes(const Programs &programs, Note kind);

} // namespace bulkhead::kernel
