#include "agent/kernel/handover.h"

#include "agent/kernel/skeleton.h"

#include <algorithm>

namespace bulkhead::kernel {

Result<> write_note(const Programs &programs, Note kind, uint64_t id, std::string_view text) {
    for (bh_note_key key{id, static_cast<uint32_t>(kind), 0}; !text.empty(); key.piece++) {
        bh_note note{};
        note.size = text.copy(note.text, sizeof(note.text));
        text.remove_prefix(note.size);
        TRY(store(programs.skeleton().maps.notes, key, note));
    }
    return {};
}

void erase_note(const Programs &programs, Note kind, uint64_t id) {
    bh_note_key key{id, static_cast<uint32_t>(kind), 0};
    while (bpf_map__delete_elem(programs.skeleton().maps.notes, &key, sizeof(key), 0) == 0) {
        key.piece++;
    }
}

std::map<uint64_t, std::string> read_notes(const Programs &programs, Note kind) {
    auto pieces = entries_of<bh_note_key, bh_note>(programs.skeleton().maps.notes);
    std::ranges::sort(pieces, {}, [](const auto &entry) { return entry.first.piece; });
    std::map<uint64_t, std::string> notes;
    for (const auto &[key, note] : pieces) {
        if (key.kind == static_cast<uint32_t>(kind)) {
            notes[key.id].append(note.text, note.size);
        }
    }
    return notes;
}

} // namespace bulkhead::kernel
