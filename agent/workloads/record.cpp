#include "agent/workloads/record.h"

#include "agent/control/json.h"

namespace bulkhead::maps {

static void to_json(nlohmann::json &value, const NumberedRule &rule) {
    value = {rule.origin, rule.path, rule.rights};
}

static void from_json(const nlohmann::json &value, NumberedRule &rule) {
    rule = {value.at(0), value.at(1), value.at(2)};
}

} // namespace bulkhead::maps

namespace bulkhead::daemon {

using Kind = maps::Handover::Kind;
using nlohmann::json;

std::string bytes_of(const Record &record) {
    const maps::Workload &workload = record.workload;
    json fields = {{"path", record.path}, {"parent", record.parent},        {"session", workload.session},
                   {"job", workload.job}, {"sets", workload.sets},          {"namespace", workload.name_space},
                   {"pod", workload.pod}, {"container", workload.container}};
    if (workload.mounts) {
        fields["mounts"] = *workload.mounts;
    }
    if (record.payer) {
        fields["payer"] = *record.payer;
    }
    std::string bytes;
    json::to_cbor(fields, bytes);
    return bytes;
}

Result<> write_record(maps::Handover &handover, Kind kind, uint64_t cgroup, const Record &record) {
    handover.erase(kind, cgroup);
    return handover.write(kind, cgroup, bytes_of(record));
}

std::map<uint64_t, Record> read_records(maps::Handover &handover, Kind kind) {
    std::map<uint64_t, Record> records;
    for (const auto &[cgroup, bytes] : handover.read(kind)) {
        const json fields = json::from_cbor(bytes, true, false);
        if (fields.is_discarded()) { // its writer died halfway
            handover.erase(kind, cgroup);
            continue;
        }
        Record &record =
            records[cgroup] = {fields.at("path"),
                               fields.at("parent"),
                               {fields.at("session"), fields.at("job"), fields.value("namespace", ""),
                                fields.value("pod", ""), fields.value("container", ""), fields.at("sets")}};
        if (fields.contains("payer")) {
            record.payer = fields["payer"].get<uid_t>();
        }
        if (fields.contains("mounts")) {
            record.workload.mounts = fields["mounts"].get<policy::OwnMounts>();
        } else if (kind == Kind::sandbox) {
            record.workload.mounts.reset();
        }
    }
    return records;
}

uint64_t holder_of(const maps::Registry &registry, const os::Cgroups &cgroups, std::string_view path) {
    for (; !path.empty(); path = parent_of(path)) {
        if (const auto cgroup = cgroups.open(std::string(path)); cgroup && registry.has_workload(cgroup->id)) {
            return cgroup->id;
        }
    }
    return 0;
}

} // namespace bulkhead::daemon
