#include "agent/projects/persisted_state.h"

#include <nlohmann/json.hpp>

namespace bulkhead::site {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resolved, path, reached, error, links)
}

namespace bulkhead::policy {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Instances, names, error, is_remembered, links, untrusted_links)
} // namespace bulkhead::policy

namespace bulkhead::daemon {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PersistedState, links, discovered, unfollowed_roots, job_scopes)

constexpr auto state_record = maps::PinnedStore::Kind::memory;

PersistedState read_persisted_state(const maps::PinnedStore &pinned_store) {
    const auto fields = nlohmann::json::from_cbor(pinned_store.read(state_record)[0], true, false);
    return fields.is_discarded() ? PersistedState()
                                 : fields.get<PersistedState>(); // there is none, or its writer died halfway
}

Result<> write_persisted_state(maps::PinnedStore &pinned_store, const PersistedState &state) {
    std::string bytes;
    nlohmann::json::to_cbor(state, bytes);
    pinned_store.erase(state_record, 0);
    return pinned_store.write(state_record, 0, bytes);
}

} // namespace bulkhead::daemon
