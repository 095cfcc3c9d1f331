// A mount that a workload made gives no right and hides no owner. A file on it is checked as on its source mount: one
// that shows the same directory in the host's namespace, which is the one that the workload came from. The manual calls
// that place the file's origin. A filesystem that the workload made has no source, and is its own.
//
// Nothing is recorded when a mount is made. A workload can mount only in user namespaces deeper than the one that it
// began in, so the depth tells its mounts and its filesystems from all others.
#pragma once

#include "mounts.h"
#include "rules.h"

static __always_inline bool lies_inside(const struct bh_subject *who, __u32 level) {
    return level > bh_start_level(who->flags);
}

static __always_inline bool has_made(const struct bh_subject *who, struct dentry *file) {
    return may_have_mounted(who) && bh_start_level(who->flags) < BH_MAX_START_LEVEL && // where the count ends
           lies_inside(who, READ(file, d_sb, s_user_ns, level));
}

// These belong to the first user namespace, whoever mounts them. Runtimes keep a namespace by a mount of nsfs, and
// each network namespace has a sysfs of its own.
static __always_inline bool has_no_maker(unsigned long magic) {
    return magic == NSFS_MAGIC || magic == SYSFS_MAGIC;
}

// Whether the subject began with the mounts of that namespace, or root made them.
static __always_inline bool is_trusted_mnt_ns(const struct bh_subject *who, struct mnt_namespace *mnt_ns) {
    return mnt_ns && !(may_have_mounted(who) && lies_inside(who, user_ns_level(mnt_ns)));
}

// Another user namespace's mounts, reached through a descriptor, may be another workload's.
static __always_inline bool is_trusted_mount(const struct request *request, struct mount *mount) {
    struct mnt_namespace *mnt_ns = READ(mount, mnt_ns);
    if (!mnt_ns) { // it is unmounted, and so can have others beneath it only if they were locked together
        struct mount *parent = READ(mount, mnt_parent);
        return parent == mount && !may_have_mounted(&request->subject);
    }
    return (long)mnt_ns == MNT_NS_INTERNAL ||
           (is_trusted_mnt_ns(&request->subject, mnt_ns) &&
            (mnt_ns == mnt_ns_of(current_task()) || (request->flags & FOR_ANOTHER) || !user_ns_level(mnt_ns)));
}

struct lineage {
    struct task_struct *task;
    __u64 start_level;
};

static long try_ancestor(__u32 turn, struct lineage *lineage) {
    struct task_struct *task = lineage->task;
    struct mnt_namespace *mnt_ns = mnt_ns_of(task);
    if (mnt_ns && user_ns_level(mnt_ns) <= lineage->start_level) {
        return LOOP_END;
    }
    lineage->task = READ(task, real_parent);
    return LOOP_AGAIN;
}

// The mount namespace of the task, or of its nearest ancestor that is in no container. 0 if there is none.
__global_subprog __u64 host_mnt_ns(const struct bh_subject *who) {
    if (!who) {
        return 0;
    }
    struct lineage lineage = {current_task(), may_have_mounted(who) ? bh_start_level(who->flags) : ~0U};
    hide_from_verifier(lineage);
    bpf_loop(BH_MAX_DEPTH, try_ancestor, &lineage, 0);
    struct mnt_namespace *mnt_ns = mnt_ns_of(lineage.task);
    return is_trusted_mnt_ns(who, mnt_ns) ? (__u64)mnt_ns : 0;
}

struct choice {
    struct mount_path root; // what the workload's mount shows, and the source that is being tried
    __u32 objections, fewest;
};

// Counts the rule sets that would refuse the request on one source mount, and makes the best its mount. The workload
// could have gone through any of them, so this need not be exact. Returns whether there can be no better one.
__global_subprog int try_source_mount(struct request *request, struct choice *choice) {
    if (!request || !choice) {
        return true;
    }
    const struct mount_path there = {request->path.dentry, choice->root.mount};
    const struct match owner = owner_of(&there, &request->subject);
    choice->objections = is_foreign(owner, &request->subject) ? BH_MAX_SETS + 1 : 0;
    _Pragma("nounroll") for (__u32 set = 0; set < BH_MAX_SETS; set++) {
        if (request->need && has_rule_set(&request->subject, set) && (set || checks_project_rules(request))) {
            const __u32 rights = find(request->subject.sets[set], &there).rights | (set ? 0 : owner.rights);
            choice->objections += (request->need & ~rights) != 0;
        }
    }
    if (!request->path.mount || choice->objections < choice->fewest) {
        request->path.mount = choice->root.mount;
        choice->fewest = choice->objections;
    }
    return !choice->fewest;
}

// Gives the request, which has no mount yet, the best source of `seen_mount`, if there is any.
static __always_inline void choose_source_mount(struct request *request) {
    struct mount *seen = request->seen_mount;
    struct choice choice = {{READ(seen, mnt.mnt_root)}};
    const __u64 host = host_mnt_ns(&request->subject);
    _Pragma("nounroll") for (int tried = 0; tried < BH_MAX_SOURCE_MOUNTS; tried++) {
        if (!host || !next_mount_in(&choice.root, host) || try_source_mount(request, &choice)) {
            break;
        }
    }
}

// Replaces a mount that cannot be trusted by its source. Without one, a file's location is unknown.
__global_subprog enum bh_reason resolve_bind_mount(struct request *request) {
    if (!request || (request->flags & ON_SOURCE_MOUNT)) {
        return BH_ALLOWED;
    }
    struct dentry *file = request->path.dentry;
    request->flags &= ~IN_OWN_FILESYSTEM;
    request->flags |= has_made(&request->subject, file) ? IN_OWN_FILESYSTEM : 0;
    request->seen_mount = request->path.mount;
    if (!request->seen_mount || is_trusted_mount(request, request->seen_mount)) {
        return BH_ALLOWED;
    }
    request->path.mount = 0;
    if (!(request->flags & IN_OWN_FILESYSTEM)) {
        choose_source_mount(request);
    }
    file = request->path.dentry; // read again, which keeps it off the stack
    if (!request->path.mount && may_have_mounted(&request->subject)) {
        request->flags |= has_no_maker(READ(file, d_sb, s_magic)) ? IN_OWN_FILESYSTEM : 0;
        if (!(request->flags & IN_OWN_FILESYSTEM) && !is_private((__u64)file)) {
            request->path.mount = request->seen_mount;
            request->verdict = (struct verdict){.reason = BH_UNKNOWN_LOCATION};
            return BH_UNKNOWN_LOCATION;
        }
    }
    request->flags |= ON_SOURCE_MOUNT;
    return BH_ALLOWED;
}

// For the hooks that get no mount: moves the request on to the next in the task's namespace that shows its name.
__global_subprog int next_mount(struct request *request) {
    if (!request) {
        return false;
    }
    struct mount_path path = seen_path(request);
    if (!next_mount_in(&path, (__u64)mnt_ns_of(current_task()))) {
        return false;
    }
    request->path.mount = path.mount;
    request->flags &= ~ON_SOURCE_MOUNT;
    return true;
}
