#include "agent/kernel/maps.h"
#include "agent/kernel/skeleton.h"

#include <algorithm>

namespace bulkhead::kernel {
namespace {

class KernelPinnedStore final : public maps::PinnedStore {
  public:
    explicit KernelPinnedStore(const bpf_map *map) : map_(map) {}

    Result<> write(Kind kind, uint64_t id, std::string_view record) override {
        for (bh_piece_key key{id, static_cast<uint32_t>(kind), 0}; !record.empty(); key.piece++) {
            bh_piece piece{};
            piece.size = record.copy(piece.text, sizeof(piece.text));
            record.remove_prefix(piece.size);
            if (auto stored = store(map_, key, piece); !stored) {
                if (key.piece != 0) {
                    erase(kind, id);
                }
                return stored;
            }
        }
        return {};
    }

    void erase(Kind kind, uint64_t id) override {
        bh_piece_key key{id, static_cast<uint32_t>(kind), 0};
        while (bpf_map__delete_elem(map_, &key, sizeof(key), 0) == 0) {
            key.piece++;
        }
    }

    [[nodiscard]] std::map<uint64_t, std::string> read(Kind kind) const override {
        auto pieces = entries_of<bh_piece_key, bh_piece>(map_);
        std::ranges::sort(pieces, {}, [](const auto &entry) { return entry.first.piece; });
        std::map<uint64_t, std::string> records;
        for (const auto &[key, piece] : pieces) {
            if (key.kind == static_cast<uint32_t>(kind)) {
                records[key.id].append(piece.text, piece.size);
            }
        }
        return records;
    }

  private:
    const bpf_map *map_;
};

} // namespace

std::unique_ptr<maps::PinnedStore> open_pinned_store(const Programs &programs) {
    return std::make_unique<KernelPinnedStore>(programs.skeleton().maps.handover);
}

} // namespace bulkhead::kernel
