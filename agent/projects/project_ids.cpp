#include "agent/projects/project_ids.h"

#include "base/text.h"

namespace bulkhead::daemon {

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
