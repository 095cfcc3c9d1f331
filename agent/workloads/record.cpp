#include "agent/workloads/record.h"

#include "base/path.h"

#include <nlohmann/json.hpp>

namespace bulkhead::daemon {

using nlohmann::json;

Result<> write_label_note(const kernel::Programs &programs, kernel::Note kind, uint64_t cgroup, const LabelNote &note) {
    std::string bytes;
    json::to_cbor({{"path", note.path},
                   {"parent", note.parent},
                   {"session", note.labels.session},
                   {"job", note.labels.job},
                   {"sets", note.labels.sets},
                   {"namespace", note.labels.name_space},
                   {"pod", note.labels.pod},
                   {"container", note.labels.container}},
                  bytes);
    kernel::erase_note(programs, kind, cgroup);
    return kernel::write_note(programs, kind, cgroup, bytes);
}

std::map<uint64_t, LabelNote> read_label_notes(const kernel::Programs &programs, kernel::Note kind) {
    std::map<uint64_t, LabelNote> notes;
    for (const auto &[cgroup, bytes] : kernel::read_notes(programs, kind)) {
        const json note = json::from_cbor(bytes, true, false);
        if (note.is_discarded()) { // its writer died halfway
            kernel::erase_note(programs, kind, cgroup);
            continue;
        }
        notes[cgroup] = {note.at("path"),
                         note.at("parent"),
                         {note.at("session"), note.at("job"), note.at("sets"), note.value("namespace", ""),
                          note.value("pod", ""), note.value("container", "")}};
    }
    return notes;
}

uint64_t labelled_ancestor(const audit::Labels &labels, const os::Cgroups &cgroups, std::string_view path) {
    for (; !path.empty(); path = policy::parent_of(path)) {
        if (const auto cgroup = cgroups.open(std::string(path)); cgroup && labels.has_sandbox(cgroup->id)) {
            return cgroup->id;
        }
    }
    return 0;
}

} // namespace bulkhead::daemon
