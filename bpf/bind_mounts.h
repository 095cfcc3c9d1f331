// A mount that a workload made gives no right and hides no owner. A file on it is checked as on its source mount: a
// mount of the same directory in the host's mount namespace, the one that the workload started in. The manual calls
// that path the file's origin. A filesystem that the workload created has no source mount, and is the workload's own.
//
// Nothing is recorded when a mount is made. A workload can mount only in user namespaces deeper than the one that it
// started in, so the user namespace's level tells its mounts and its filesystems from all others.
#pragma once

#include "mounts.h"
#include "rules.h"

static __always_inline bool is_nested_user_ns(const struct bh_subject *subject, __u32 level) {
    return level > bh_start_level(subject->flags);
}

static __always_inline bool is_own_filesystem(const struct bh_subject *subject, struct dentry *file) {
    return may_have_mounted(subject) && bh_start_level(subject->flags) < BH_MAX_START_LEVEL && // where it saturates
           is_nested_user_ns(subject, READ(file, d_sb, s_user_ns, level));
}

// These superblocks belong to the initial user namespace, whoever mounts them. Runtimes pin a namespace with a mount of
// nsfs, and each network namespace has a sysfs of its own.
static __always_inline bool is_init_user_ns_fs(unsigned long magic) {
    return magic == NSFS_MAGIC || magic == SYSFS_MAGIC;
}

// Whether the subject cannot have made the namespace's mounts: it started with them, or root made them.
static __always_inline bool is_trusted_mnt_ns(const struct bh_subject *subject, struct mnt_namespace *mnt_ns) {
    return mnt_ns && !(may_have_mounted(subject) && is_nested_user_ns(subject, user_ns_level(mnt_ns)));
}

// Another user namespace's mounts, reached through a descriptor, may be another workload's.
static __always_inline bool is_trusted_mount(const struct request *request, struct mount *mount) {
    struct mnt_namespace *mnt_ns = READ(mount, mnt_ns);
    if (!mnt_ns) { // a detached mount, which keeps submounts only if they were locked to it
        struct mount *parent = READ(mount, mnt_parent);
        return parent == mount && !may_have_mounted(&request->subject);
    }
    return (long)mnt_ns == MNT_NS_INTERNAL ||
           (is_trusted_mnt_ns(&request->subject, mnt_ns) &&
            (mnt_ns == mnt_ns_of(current_task()) || (request->flags & FOR_ANOTHER) || !user_ns_level(mnt_ns)));
}

struct parent_search {
    struct task_struct *task;
    __u64 start_level;
};

static long try_ancestor(__u32 iteration, struct parent_search *search) {
    struct task_struct *task = search->task;
    struct mnt_namespace *mnt_ns = mnt_ns_of(task);
    if (mnt_ns && user_ns_level(mnt_ns) <= search->start_level) {
        return LOOP_END;
    }
    search->task = READ(task, real_parent);
    return LOOP_AGAIN;
}

// The mount namespace of the task, or of its nearest ancestor that is in no container. 0 if there is none.
__global_subprog __u64 host_mnt_ns(const struct bh_subject *subject) {
    if (!subject) {
        return 0;
    }
    struct parent_search search = {current_task(), may_have_mounted(subject) ? bh_start_level(subject->flags) : ~0U};
    hide_from_verifier(search);
    bpf_loop(BH_MAX_DEPTH, try_ancestor, &search, 0);
    struct mnt_namespace *mnt_ns = mnt_ns_of(search.task);
    return is_trusted_mnt_ns(subject, mnt_ns) ? (__u64)mnt_ns : 0;
}

struct source_search {
    struct mount_path root; // the root dentry of the workload's mount, and the candidate source mount
    __u32 refusals, fewest;
};

// Counts the rule sets that would deny the request on one source mount, and keeps the best mount in the request. The
// workload could have used any source mount, so this need not be exact. Returns whether none can be better.
__global_subprog int try_source_mount(struct request *request, struct source_search *search) {
    if (!request || !search) {
        return true;
    }
    const struct mount_path source = {request->path.dentry, search->root.mount};
    const struct match owner = owner_of(&source, &request->subject);
    search->refusals = is_foreign(owner, &request->subject) ? BH_MAX_SETS + 1 : 0;
    _Pragma("nounroll") for (__u32 set = 0; set < BH_MAX_SETS; set++) {
        if (request->need && has_rule_set(&request->subject, set) && (set || checks_project_rules(request))) {
            const __u32 rights = tree_lookup(request->subject.sets[set], &source).rights | (set ? 0 : owner.rights);
            search->refusals += (request->need & ~rights) != 0;
        }
    }
    if (!request->path.mount || search->refusals < search->fewest) {
        request->path.mount = search->root.mount;
        search->fewest = search->refusals;
    }
    return !search->fewest;
}

// Gives the request, which has no mount yet, the best source of `task_mount`, if there is any.
static __always_inline void choose_source_mount(struct request *request) {
    struct mount *mount = request->task_mount;
    struct source_search search = {{READ(mount, mnt.mnt_root)}};
    const __u64 host = host_mnt_ns(&request->subject);
    _Pragma("nounroll") for (int tried = 0; tried < BH_MAX_SOURCE_MOUNTS; tried++) {
        if (!host || !next_mount_in(&search.root, host) || try_source_mount(request, &search)) {
            break;
        }
    }
}

// Replaces an untrusted mount by its source mount. Without one, the file's location is unknown.
__global_subprog enum bh_reason resolve_bind_mount(struct request *request) {
    if (!request || (request->flags & ON_SOURCE_MOUNT)) {
        return BH_ALLOWED;
    }
    struct dentry *file = request->path.dentry;
    request->flags &= ~IN_OWN_FILESYSTEM;
    request->flags |= is_own_filesystem(&request->subject, file) ? IN_OWN_FILESYSTEM : 0;
    request->task_mount = request->path.mount;
    if (!request->task_mount || is_trusted_mount(request, request->task_mount)) {
        return BH_ALLOWED;
    }
    request->path.mount = 0;
    if (!(request->flags & IN_OWN_FILESYSTEM)) {
        choose_source_mount(request);
    }
    file = request->path.dentry; // read again, which keeps it off the stack
    if (!request->path.mount && may_have_mounted(&request->subject)) {
        request->flags |= is_init_user_ns_fs(READ(file, d_sb, s_magic)) ? IN_OWN_FILESYSTEM : 0;
        if (!(request->flags & IN_OWN_FILESYSTEM) && !is_on_private_tmpfs((__u64)file)) {
            request->path.mount = request->task_mount;
            request->verdict = (struct verdict){.reason = BH_UNKNOWN_LOCATION};
            return BH_UNKNOWN_LOCATION;
        }
    }
    request->flags |= ON_SOURCE_MOUNT;
    return BH_ALLOWED;
}

// For hooks that get no mount: advances the request to the next mount in the task's namespace that reaches its dentry.
__global_subprog int next_mount(struct request *request) {
    if (!request) {
        return false;
    }
    struct mount_path path = task_path(request);
    if (!next_mount_in(&path, (__u64)mnt_ns_of(current_task()))) {
        return false;
    }
    request->path.mount = path.mount;
    request->flags &= ~ON_SOURCE_MOUNT;
    return true;
}
