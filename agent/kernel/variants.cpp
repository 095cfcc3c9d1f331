#include "agent/kernel/skeleton.h"

#include <bpf/btf.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

namespace bulkhead::kernel {
namespace {

// Hooks that some kernels lack, because there the operation comes through another.
constexpr std::array<std::string_view, 5> optional_hooks = {"inode_set_acl", "inode_remove_acl", "inode_get_acl",
                                                            "file_ioctl_compat", "uring_override_creds"};

void name_system_calls(__u8 *operations) {
    const auto name = [&](bh_operation operation, std::initializer_list<int> numbers) {
        for (const int number : numbers) {
            operations[number] = operation;
        }
    };
#ifdef __x86_64__ // elsewhere, a refused lookup is reported as `traverse`
    name(BH_OP_OPEN, {SYS_open, SYS_openat, SYS_openat2, SYS_creat});
    name(BH_OP_EXEC, {SYS_execve, SYS_execveat});
    name(BH_OP_MKNOD, {SYS_mknod, SYS_mknodat, SYS_bind});
    name(BH_OP_MKDIR, {SYS_mkdir, SYS_mkdirat});
    name(BH_OP_UNLINK, {SYS_unlink, SYS_unlinkat});
    name(BH_OP_RMDIR, {SYS_rmdir});
    name(BH_OP_SYMLINK, {SYS_symlink, SYS_symlinkat});
    name(BH_OP_LINK, {SYS_link, SYS_linkat});
    name(BH_OP_RENAME, {SYS_rename, SYS_renameat, SYS_renameat2});
    name(BH_OP_TRUNCATE, {SYS_truncate});
    name(BH_OP_CHMOD, {SYS_chmod, SYS_fchmodat});
    name(BH_OP_CHOWN, {SYS_chown, SYS_lchown, SYS_fchownat});
    name(BH_OP_UTIMES, {SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat});
    name(BH_OP_SETXATTR, {SYS_setxattr, SYS_lsetxattr, SYS_removexattr, SYS_lremovexattr});
    name(BH_OP_GETXATTR, {SYS_getxattr, SYS_lgetxattr, SYS_listxattr, SYS_llistxattr});
    name(BH_OP_STAT,
         {SYS_stat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_access, SYS_faccessat, SYS_faccessat2});
    name(BH_OP_READLINK, {SYS_readlink, SYS_readlinkat});
    name(BH_OP_WATCH, {SYS_inotify_add_watch, SYS_fanotify_mark});
    name(BH_OP_CONNECT, {SYS_connect, SYS_sendto, SYS_sendmsg});
#endif
}

bool has_members(const btf &types, const char *structure, std::initializer_list<std::string_view> names) {
    const int id = btf__find_by_name_kind(&types, structure, BTF_KIND_STRUCT);
    const btf_type *type = btf__type_by_id(&types, std::max(id, 0));
    return std::ranges::all_of(names, [&](std::string_view name) {
        return std::any_of(btf_members(type), btf_members(type) + btf_vlen(type), [&](const btf_member &member) {
            return name == btf__name_by_offset(&types, member.name_off);
        });
    });
}

} // namespace

Result<> choose_variants(bulkhead_bpf &skeleton, bool conceal) {
    const std::unique_ptr<btf, decltype(&btf__free)> types(btf__load_vmlinux_btf(), &btf__free);
    if (!types) {
        return fail("the kernel has no BTF; it needs CONFIG_DEBUG_INFO_BTF=y");
    }
    const auto arguments_of = [&](const std::string &function) {
        const int id = btf__find_by_name_kind(types.get(), function.c_str(), BTF_KIND_FUNC);
        return id < 0 ? -1 : btf_vlen(btf__type_by_id(types.get(), btf__type_by_id(types.get(), id)->type));
    };
    if (arguments_of("bpf_lsm_file_open") < 0) {
        return fail("the kernel has no BPF LSM; it needs CONFIG_BPF_LSM=y");
    }
    if (arguments_of("bpf_lsm_path_rename") != 5) {
        return fail("the kernel's path hooks are missing or too old; it needs Linux 6.1 with CONFIG_SECURITY_PATH=y");
    }
    bpf_program *program = nullptr;
    bpf_object__for_each_program(program, skeleton.obj) {
        const std::string section = bpf_program__section_name(program);
        const std::string target = section.substr(section.find('/') + 1);
        if (section.starts_with("fexit/hook_")) { // Landlock's, if it is built in and has this hook
            bpf_program__set_autoload(program, arguments_of(target) >= 0);
        } else if (std::ranges::find(optional_hooks, target) != optional_hooks.end()) {
            bpf_program__set_autoload(program, arguments_of("bpf_lsm_" + target) >= 0);
        }
    }
    bpf_program__set_autoload(skeleton.progs.on_inode_permission, conceal);
    bpf_program__set_autoload(skeleton.progs.on_inode_follow_link, !conceal);
    const bool can_cache = arguments_of("__d_move") == 3 && has_members(*types, "mnt_namespace", {"seq", "event"});
    bpf_program__set_autoload(skeleton.progs.after_d_move, can_cache);
    bpf_program__set_autoload(skeleton.progs.on_d_instantiate, can_cache);
    skeleton.rodata->can_cache = can_cache ? 1 : 0;
    skeleton.rodata->setattr_has_idmap = arguments_of("bpf_lsm_inode_setattr") == 3 ? 1 : 0;
    name_system_calls(skeleton.rodata->operation_of_syscall);
    return {};
}

} // namespace bulkhead::kernel
