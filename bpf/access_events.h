// Describes a recorded access on its ring buffer, or counts it as lost.
#pragma once

#include "hosts.h"
#include "mounts.h"
#include "report.h"

MAP(access_quotas, LRU_HASH, __u64, struct ring_quota, 1024, 0);

UNPINNED __u64 boot_time_ns; // since 1970. The agent keeps it current

struct access_name {
    struct mount_path path;
    union {
        struct { // until the name is located; see record.h
            struct dentry *directory;
            __u64 quick_hash, ancestors_hash;
        };
        struct {
            struct dentry *top; // the recorded path, if it lies in the name's own filesystem
            __u32 recorded;     // as in bh_access_name
        };
    };
};

struct access {
    struct access_name names[2]; // the second has no dentry but in a rename or a link
    __u32 project;
    __u8 operation, need;
};

static __always_inline struct bh_access_losses *losses_of_accesses(void) {
    static const __u32 only = 0;
    return bpf_map_lookup_elem(&access_losses, &only);
}

static __always_inline __u64 wall_time_ns(void) {
    return bpf_ktime_get_boot_ns() + boot_time_ns;
}

// Not the effective one, which overlayfs overrides.
static __always_inline __u32 real_uid(void) {
    return READ(current_task(), real_cred, uid.val);
}

// The project of the current task, or 0.
__global_subprog __u32 current_project(void) {
    struct bh_subject subject = {};
    return identify_cgroup((__u64)cgroup_of(current_task()), &subject) == BH_KIND_FREE ? 0 : subject.project;
}

// A workload can make any number of cgroups, so the quota is its project's.
__global_subprog int has_room_for_access(__u64 project, __u64 size) {
    return is_within_quota(&accesses, &access_quotas, project ? project << 32 : real_uid(), size, BH_ACCESS_RING_QUOTA);
}

// All but the texts.
static __always_inline void fill_access(struct bh_access *event, const struct access *access) {
    struct task_struct *task = current_task();
    struct cgroup *cgroup = cgroup_of(task);
    event->time_ns = wall_time_ns();
    event->cgroup = workload_cgroup((__u64)cgroup) ?: READ(cgroup, kn, id);
    event->pid = bpf_get_current_pid_tgid() >> 32;
    event->uid = real_uid();
    event->login_uid = HAS_FIELD(struct task_struct, loginuid.val) ? READ(task, loginuid.val) : ~0U;
    event->project = access->project;
    event->operation = access->operation;
    event->need = access->need;
    bpf_get_current_comm(event->comm, sizeof(event->comm));
}

static __always_inline struct mount_path own_root(void) {
    struct fs_struct *fs = READ(current_task(), fs);
    return path_of(&fs->root);
}

static __always_inline void write_name(struct writer *writer, const struct access_name *name,
                                       struct bh_access_name *written, __u32 capacity) {
    writer->cursor.root = name->top ? (struct mount_path){name->top} : own_root();
    format_path(writer, (struct mount_path){name->path.dentry, name->top ? 0 : name->path.mount}, capacity);
    *written = (struct bh_access_name){name->recorded, writer->cursor.used, name->top != 0, writer->cursor.is_complete};
}

enum emitted { EMITTED, NO_ROOM, TOO_LONG };

static __always_inline enum emitted emit_access(const struct access *access, __u32 capacity) {
    const __u64 size = sizeof(struct bh_access) + capacity + BH_NAME_SIZE;
    struct bh_access *event = has_room_for_access(access->project, size) ? bpf_ringbuf_reserve(&accesses, size, 0) : 0;
    if (!event) {
        return NO_ROOM;
    }
    fill_access(event, access);
    struct writer writer = {.text = (char *)(event + 1)};
    write_name(&writer, &access->names[0], &event->names[0], capacity);
    write_name(&writer, &access->names[1], &event->names[1], capacity);
    struct file *program = READ(current_task(), mm, exe_file);
    writer.cursor.root = own_root();
    format_path(&writer, path_of(&program->f_path), capacity);
    event->exe_end = writer.cursor.is_complete ? writer.cursor.used : 0;
    if (writer.cursor.is_full && capacity == BH_SHORT_TEXT) {
        bpf_ringbuf_discard(event, 0);
        return TOO_LONG;
    }
    bpf_ringbuf_submit(event, 0);
    return EMITTED;
}

__global_subprog enum emitted emit_short_access(const struct access *access) {
    return access ? emit_access(access, BH_SHORT_TEXT) : NO_ROOM;
}

__global_subprog enum emitted emit_long_access(const struct access *access) {
    return access ? emit_access(access, BH_LONG_TEXT) : NO_ROOM;
}

// Returns whether the ring had room.
__global_subprog int log_access(struct access *access) {
    if (!access) {
        return false;
    }
    access->project = current_project();
    enum emitted outcome = emit_short_access(access);
    outcome = outcome == TOO_LONG ? emit_long_access(access) : outcome;
    struct bh_access_losses *losses = losses_of_accesses();
    if (outcome != EMITTED && losses) {
        __sync_fetch_and_add(&losses->no_room, 1);
    }
    return outcome == EMITTED;
}
