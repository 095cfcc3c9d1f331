#include "agent/kernel/globals.h"

#include "agent/kernel/skeleton.h"

#include <bpf/btf.h>
#include <sys/mman.h>

namespace bulkhead::kernel {

Result<Globals> Globals::open(const std::string &pinned_map) {
    const os::Fd map(bpf_obj_get(pinned_map.c_str()));
    if (!map) {
        return fail_errno("cannot open the earlier release's map {}", pinned_map);
    }
    const bpf_map_info info = TRY(info_of(map.get()));
    const std::unique_ptr<btf, decltype(&btf__free)> types(btf__load_from_kernel_by_id(info.btf_id), &btf__free);
    void *memory =
        types ? mmap(nullptr, info.value_size, PROT_READ | PROT_WRITE, MAP_SHARED, map.get(), 0) : MAP_FAILED;
    if (memory == MAP_FAILED) {
        return fail_errno("cannot read the earlier release's globals");
    }
    Globals globals;
    globals.mapping_.reset(memory, [size = info.value_size](void *start) { munmap(start, size); });
    const btf_type *section = btf__type_by_id(types.get(), info.btf_value_type_id);
    for (const btf_var_secinfo &place : std::span(btf_var_secinfos(section), btf_vlen(section))) {
        const char *name = btf__name_by_offset(types.get(), btf__type_by_id(types.get(), place.type)->name_off);
        globals.variables_[name] = {static_cast<char *>(memory) + place.offset, place.size};
    }
    return globals;
}

Result<std::span<char>> Globals::bytes_of(const std::string &name, size_t least, size_t most) const {
    const auto found = variables_.find(name);
    if (found == variables_.end() || found->second.size() < least || found->second.size() > most) {
        return fail("the earlier release's global {} is not as expected", name);
    }
    return found->second;
}

} // namespace bulkhead::kernel
