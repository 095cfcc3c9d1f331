#include "agent/workloads/record.h"

#include "api/json.h"

namespace bulkhead::maps {

static void to_json(nlohmann::json &value, const NumberedRule &rule) {
    value = {rule.origin, rule.path, rule.rights};
}

static void from_json(const nlohmann::json &value, NumberedRule &rule) {
    rule = {value.at(0), value.at(1), value.at(2)};
}

} // namespace bulkhead::maps

namespace bulkhead::daemon {

using Kind = maps::PinnedStore::Kind;
using nlohmann::json;

std::string bytes_of(const Record &record) {
    const maps::Workload &workload = record.workload;
    json fields = {{"path", record.path}, {"parent", record.parent},         {"session", workload.session},
                   {"job", workload.job}, {"sets", workload.sets},           {"namespace", workload.name_space},
                   {"pod", workload.pod}, {"container", workload.container}, {"mounts", workload.mounts}};
    if (record.quota_uid) {
        fields["payer"] = *record.quota_uid;
    }
    if (workload.has_relay) {
        fields["has_relay"] = true;
    }
    std::string bytes;
    json::to_cbor(fields, bytes);
    return bytes;
}

Result<> write_record(maps::PinnedStore &pinned_store, Kind kind, uint64_t cgroup, const Record &record) {
    pinned_store.erase(kind, cgroup);
    return pinned_store.write(kind, cgroup, bytes_of(record));
}

std::map<uint64_t, Record> read_records(maps::PinnedStore &pinned_store, Kind kind) {
    std::map<uint64_t, Record> records;
    for (const auto &[cgroup, bytes] : pinned_store.read(kind)) {
        const json fields = json::from_cbor(bytes, true, false);
        if (fields.is_discarded()) { // its writer died halfway
            pinned_store.erase(kind, cgroup);
            continue;
        }
        Record &record =
            records[cgroup] = {fields.at("path"),
                               fields.at("parent"),
                               {fields.at("session"), fields.at("job"), fields.value("namespace", ""),
                                fields.value("pod", ""), fields.value("container", ""), fields.at("sets")}};
        if (fields.contains("payer")) {
            record.quota_uid = fields["payer"].get<uid_t>();
        }
        record.workload.mounts = fields.value("mounts", policy::OwnMounts());
        record.workload.has_relay = fields.value("has_relay", false);
    }
    return records;
}

uint64_t workload_cgroup_of(const maps::Registry &registry, const os::Cgroups &cgroups, std::string_view path) {
    for (; !path.empty(); path = parent_of(path)) {
        if (const auto cgroup = cgroups.open(std::string(path)); cgroup && registry.has_workload(cgroup->id)) {
            return cgroup->id;
        }
    }
    return 0;
}

} // namespace bulkhead::daemon
