#include "agent/projects/project_ids.h"

#include "base/text.h"

namespace bulkhead::daemon {

constexpr auto names_record = maps::Handover::Kind::project_name;

ProjectIds::ProjectIds(maps::Handover &handover, maps::Registry &registry) : handover_(handover), registry_(registry) {
    for (const auto &[first_id, record] : handover.read(names_record)) {
        uint32_t id = last_record_id_ = first_id;
        last_record_ = record;
        for (const std::string &name : split(record, '\n')) {
            registry.set_project(id, name);
            ids_[name] = id++;
        }
    }
}

Result<uint32_t> ProjectIds::of(const std::string &name) {
    if (const auto known = ids_.find(name); known != ids_.end()) {
        return known->second;
    }
    const auto id = static_cast<uint32_t>(ids_.size() + 1);
    const bool fits = id != 1 && last_record_.size() + name.size() < sizeof(bh_piece::text);
    std::string record = fits ? last_record_ + '\n' + name : name;
    TRY(handover_.write(names_record, fits ? last_record_id_ : id, record));
    last_record_id_ = fits ? last_record_id_ : id;
    last_record_ = std::move(record);
    registry_.set_project(id, name);
    return ids_[name] = id;
}

} // namespace bulkhead::daemon
