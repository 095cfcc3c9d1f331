#include "agent/projects/persisted_state.h"
#include "base/text.h"

#include <nlohmann/json.hpp>

namespace bulkhead::site {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resolved, path, reached, error, links)
} // namespace bulkhead::site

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

constexpr auto names_record = maps::PinnedStore::Kind::project_name;

ProjectIds::ProjectIds(maps::PinnedStore &pinned_store, maps::Registry &registry)
    : pinned_store_(pinned_store), registry_(registry) {
    for (const auto &[first_id, record] : pinned_store.read(names_record)) {
        uint32_t id = last_record_id_ = first_id;
        last_record_ = record;
        for (const std::string &name : split(record, '\n')) {
            registry.set_project(id, name);
            ids_.edit()[name] = id++;
        }
    }
}

Result<uint32_t> ProjectIds::of(const std::string &name) {
    if (const auto known = ids_->find(name); known != ids_->end()) {
        return known->second;
    }
    const auto id = static_cast<uint32_t>(ids_->size() + 1);
    const bool fits = id != 1 && last_record_.size() + name.size() < sizeof(bh_piece::text);
    std::string record = fits ? last_record_ + '\n' + name : name;
    TRY(pinned_store_.write(names_record, fits ? last_record_id_ : id, record));
    last_record_id_ = fits ? last_record_id_ : id;
    last_record_ = std::move(record);
    registry_.set_project(id, name);
    return ids_.edit()[name] = id;
}

} // namespace bulkhead::daemon
