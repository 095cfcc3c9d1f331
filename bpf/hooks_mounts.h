// Rule 6 for mounts. With the `containers` preset a workload may mount in namespaces of its own, and bind_mounts.h
// ensures that this changes no right.
#pragma once

#include "objects.h"
#include "verdict.h"

__global_subprog enum bh_reason check_mounting(struct request *request) {
    if (!request) {
        return BH_ESCAPE;
    }
    const struct bh_subject *subject = &request->subject;
    request->operation = BH_OP_MOUNT;
    const bool is_nested = is_bound(subject) && is_nested_user_ns(subject, user_ns_level(mnt_ns_of(current_task())));
    // `audit` and `ownership` mode allow a mount too, so it is recorded for them as well.
    if (is_nested && subject->project && ((subject->flags & BH_CONTAINERS) || subject->mode != BH_ENFORCE_ALL) &&
        !has_mounted(subject->project)) {
        __sync_fetch_and_or(mounting_word(subject->project), 1U << (subject->project % 32));
        __sync_fetch_and_add(&state.subject_epoch, 1);
    }
    // An overlay would show the names in other projects' roots, and could rename a directory above one.
    if (is_confined(subject) && (request->flags & MAKES_OVERLAY)) {
        return BH_ESCAPE;
    }
    const bool is_checked = is_bound(subject) && checks_every_way_out(request);
    return !is_checked || (is_nested && bh_may_mount(subject, mode_of(request))) ? BH_ALLOWED : BH_ESCAPE;
}

static __always_inline enum bh_reason check_mount(const __u64 *arguments, struct request *request) {
    return check_mounting(request);
}

SEC("lsm/sb_umount")
int on_sb_umount(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_mount);
}

SEC("lsm/sb_remount")
int on_sb_remount(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_mount);
}

SEC("lsm/sb_pivotroot")
int on_sb_pivotroot(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_mount);
}

SEC("lsm/move_mount")
int on_move_mount(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_mount);
}

SEC("fexit/hook_sb_umount")
int after_landlock_sb_umount(const __u64 *arguments) {
    return log_landlock_denial(arguments, check_mount);
}

SEC("fexit/hook_sb_remount")
int after_landlock_sb_remount(const __u64 *arguments) {
    return log_landlock_denial(arguments, check_mount);
}

SEC("fexit/hook_sb_pivotroot")
int after_landlock_sb_pivotroot(const __u64 *arguments) {
    return log_landlock_denial(arguments, check_mount);
}

SEC("fexit/hook_move_mount")
int after_landlock_move_mount(const __u64 *arguments) {
    return log_landlock_denial(arguments, check_mount);
}

// Overlayfs reaches its layers through calls with no path, where no rule could be enforced. Mounting it already writes
// to its work directory, so it is denied by its type's name, before there is a superblock.
static __always_inline enum bh_reason check_mounting_of(struct request *request, const char *type) {
    char name[sizeof("overlay") + 1] = {};
    bpf_probe_read_kernel_str(name, sizeof(name), type);
    request->flags |= bpf_strncmp(name, sizeof(name), "overlay") ? 0 : MAKES_OVERLAY;
    return check_mounting(request);
}

static __always_inline enum bh_reason check_sb_mount(const __u64 *arguments, struct request *request) {
    return check_mounting_of(request, ARGUMENT(const char *, 2));
}

SEC("lsm/sb_mount")
int on_sb_mount(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_sb_mount);
}

SEC("fexit/hook_sb_mount")
int after_landlock_sb_mount(const __u64 *arguments) {
    return log_landlock_denial(arguments, check_sb_mount);
}

// The kernel's own automounts pass.
static __always_inline enum bh_reason check_fs_context_parse_param(const __u64 *arguments, struct request *request) {
    struct fs_context *context = ARGUMENT(struct fs_context *, 0);
    return BPF_CORE_READ_BITFIELD_PROBED(context, purpose) == FS_CONTEXT_FOR_SUBMOUNT
               ? BH_ALLOWED
               : check_mounting_of(request, READ(context, fs_type, name));
}

SEC("lsm/fs_context_parse_param")
int on_fs_context_parse_param(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_fs_context_parse_param);
}

// These show no other filesystem's files. A FUSE server reads them itself, as the workload.
static __always_inline bool is_self_contained_fs(unsigned long magic) {
    switch (magic) {
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case PROC_SUPER_MAGIC:
    case SYSFS_MAGIC:
    case DEVPTS_SUPER_MAGIC:
    case MQUEUE_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
    case BINFMTFS_MAGIC:
    case FUSE_SUPER_MAGIC:
        return true;
    default:
        return false;
    }
}

static __always_inline enum bh_reason check_sb_kern_mount(const __u64 *arguments, struct request *request) {
    const unsigned long magic = READ(ARGUMENT(struct super_block *, 0), s_magic);
    request->flags |= magic == OVERLAYFS_SUPER_MAGIC ? MAKES_OVERLAY : 0;
    const bool is_checked = is_bound(&request->subject) && checks_every_way_out(request);
    return check_mounting(request) ?: is_checked && !is_self_contained_fs(magic) ? BH_ESCAPE : BH_ALLOWED;
}

SEC("lsm/sb_kern_mount")
int on_sb_kern_mount(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_sb_kern_mount);
}
