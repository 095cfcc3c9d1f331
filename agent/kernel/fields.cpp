#include "agent/kernel/btf.h"

#include "agent/kernel/skeleton.h"
#include "base/text.h"

#include <gelf.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

namespace bulkhead::kernel {
namespace {

// As bpf/kernel.h names them. A kernel must have all the fields on one side of a bar, and an empty side needs none.
constexpr auto alternatives = std::to_array<std::string_view>({
    "super_block.s_mounts super_block.s_mounts.next mount.mnt_instance "
    "mount.mnt_instance.next|super_block___6_18.s_mounts mount___6_18.mnt_next_for_sb",
    "dentry.d_u.d_alias|dentry___7_1.d_alias",
    "nameidata.last_type|nameidata___7_2.last_type",
    "mnt_namespace.seq|mnt_namespace___6_18.ns.ns_id|",
    "dentry.d_iname|dentry___6_14.d_shortname|",
    "pt_regs___x86.orig_ax|pt_regs___arm64.syscallno|",
    "backing_file.user_path|",
    "task_struct.loginuid.val|",
});

// As in bpf/kernel.h. Each is a macro, which BTF lacks, in some kernels.
constexpr auto constants = std::to_array<std::pair<std::string_view, int64_t>>({{"DCACHE_DISCONNECTED", 0x20},
                                                                                {"MNT_READONLY", 0x40},
                                                                                {"MNT_INTERNAL", 0x4000},
                                                                                {"MNT_UMOUNT", 0x8000000},
                                                                                {"CSS_ONLINE", 2},
                                                                                {"LAST_ROOT", 1},
                                                                                {"LAST_DOTDOT", 3},
                                                                                {"FS_CONTEXT_FOR_SUBMOUNT", 1}});

std::span<const uint32_t> words_of_section(const bpf_object_skeleton &object, std::string_view name) {
    elf_version(EV_CURRENT);
    auto *image = static_cast<char *>(const_cast<void *>(object.data));
    const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_memory(image, object.data_sz), &elf_end);
    size_t names = 0;
    elf_getshdrstrndx(elf.get(), &names);
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
        if (GElf_Shdr header;
            gelf_getshdr(section, &header) != nullptr && name == elf_strptr(elf.get(), names, header.sh_name)) {
            return {reinterpret_cast<const uint32_t *>(image + header.sh_offset), header.sh_size / sizeof(uint32_t)};
        }
    }
    return {};
}

// The layout of .BTF.ext is in the kernel's Documentation/bpf/btf.rst. Each access is a type and a field's indices.
std::set<std::pair<uint32_t, uint32_t>> accesses_in(std::span<const uint32_t> extension) {
    enum { header_size = 1, relocations_offset = 6, relocations_size = 7 };
    std::set<std::pair<uint32_t, uint32_t>> accesses;
    auto rest = extension.subspan((extension[header_size] + extension[relocations_offset]) / 4,
                                  extension[relocations_size] / 4);
    const size_t record_size = rest[0] / 4;
    for (rest = rest.subspan(1); !rest.empty();) {
        const size_t count = rest[1];
        rest = rest.subspan(2);
        for (size_t index = 0; index < count; index++, rest = rest.subspan(record_size)) {
            accesses.emplace(rest[1], rest[2]);
        }
    }
    return accesses;
}

// A program reads as many bytes of a number as it has declared.
bool is_alike(const btf_type &ours, const btf_type &theirs) {
    if (btf_is_composite(&ours)) {
        return btf_is_composite(&theirs);
    }
    return btf_kind(&ours) == btf_kind(&theirs) &&
           (btf_is_ptr(&ours) || btf_is_array(&ours) || ours.size == theirs.size);
}

// The field's name, and whether the kernel has it as it is declared.
std::pair<std::string, bool> look_for(const KernelTypes &kernel, const btf &own, uint32_t type,
                                      const std::string &indices) {
    const btf_type *ours = &plain_type(own, type);
    std::string name = btf__name_by_offset(&own, ours->name_off);
    const btf_type *theirs = kernel.structure(name.substr(0, name.find("___")));
    for (const std::string &index : split(indices.substr(std::min(indices.find(':'), indices.size())), ':')) {
        if (btf_is_array(ours)) {
            ours = &plain_type(own, btf_array(ours)->type);
            theirs = theirs != nullptr ? &plain_type(kernel.types(), btf_array(theirs)->type) : nullptr;
        } else {
            const btf_member &member = btf_members(ours)[std::stoul(index)];
            const char *member_name = btf__name_by_offset(&own, member.name_off);
            name += fmt::format(".{}", member_name);
            ours = &plain_type(own, member.type);
            theirs = theirs != nullptr ? member_type(kernel.types(), *theirs, member_name) : nullptr;
        }
        theirs = theirs != nullptr && is_alike(*ours, *theirs) ? theirs : nullptr;
    }
    return {name, theirs != nullptr};
}

Failure unknown_field(const std::string &name) {
    return fail("this kernel's {} is missing, or is not of a type that this release of bulkhead knows", name);
}

} // namespace

Result<> check_fields(const KernelTypes &kernel, const bulkhead_bpf &skeleton) {
    const btf &own = *bpf_object__btf(skeleton.obj);
    const auto extension = words_of_section(*skeleton.skeleton, ".BTF.ext");
    if (extension.empty()) {
        return fail("the programs were built without their relocations");
    }
    std::set<std::string> missing;
    for (const auto &[type, indices] : accesses_in(extension)) {
        if (auto [name, is_there] = look_for(kernel, own, type, btf__str_by_offset(&own, indices)); !is_there) {
            missing.insert(std::move(name));
        }
    }
    for (const std::string_view group : alternatives) {
        bool is_met = group.ends_with('|');
        for (const std::string &side : split(group, '|')) {
            size_t lacked = 0;
            for (const std::string &name : split(side, ' ')) {
                lacked += missing.erase(name);
            }
            is_met |= lacked == 0;
        }
        if (!is_met) {
            return unknown_field(std::string(group.substr(0, group.find_first_of(" |"))));
        }
    }
    if (!missing.empty()) {
        return unknown_field(*missing.begin());
    }
    for (const auto &[name, value] : constants) {
        if (const int64_t theirs = kernel.constant(name).value_or(value); theirs != value) {
            return fail("this kernel's {} is {}, and this release of bulkhead knows only {}", name, theirs, value);
        }
    }
    return {};
}

} // namespace bulkhead::kernel
