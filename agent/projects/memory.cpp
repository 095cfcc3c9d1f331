#include "agent/projects/memory.h"

#include <nlohmann/json.hpp>

namespace bulkhead::policy {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resolved, path, reached, error, links)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Instances, names, error, is_remembered, links, untrusted_links)
} // namespace bulkhead::policy

namespace bulkhead::daemon {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Memory, links, discovered, unfollowed_roots, job_scopes)

constexpr auto memory_record = maps::Handover::Kind::memory;

Memory read_memory(const maps::Handover &handover) {
    const auto fields = nlohmann::json::from_cbor(handover.read(memory_record)[0], true, false);
    return fields.is_discarded() ? Memory() : fields.get<Memory>(); // there is none, or its writer died halfway
}

Result<> write_memory(maps::Handover &handover, const Memory &memory) {
    std::string bytes;
    nlohmann::json::to_cbor(memory, bytes);
    handover.erase(memory_record, 0);
    return handover.write(memory_record, 0, bytes);
}

} // namespace bulkhead::daemon
