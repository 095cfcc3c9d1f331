// What a project's processes have on the node beside paths: their entries in /proc, and their IPC objects. These belong
// to a project by who made them, so the cache of directories cannot know of them.
#pragma once

#include "bind_mounts.h"
#include "verdict.h"

// Whether the file of procfs belongs to a process that the caller may not see. That is not logged, since `ps` asks
// about every process.
__global_subprog int is_foreign_process(struct request *request, __u64 inode) {
    struct task_struct *other = task_of(READ(CONTAINER_OF(inode, struct proc_inode, vfs_inode), pid));
    struct bh_subject owner = {};
    if (!request || !other || request->cgroup == cgroup_of(other) ||
        recall_subject((__u64)cgroup_of(other), &owner) == BH_KIND_FREE || !owner.project || !begin_request(request)) {
        return false;
    }
    const struct bh_subject *own = &request->subject;
    const bool is_users_own =
        own->kind == BH_KIND_LOGIN && READ(current_task(), real_cred, uid.val) == READ(other, real_cred, uid.val);
    return is_confined(own) && own->project != owner.project && own->mode != BH_ENFORCE_NONE && !is_users_own;
}

// The project that an object of the current task's making belongs to, or 0.
__global_subprog __u32 project_of_maker(void) {
    struct request request = {.cgroup = cgroup_of(current_task())};
    identify_process(&request, 0);
    return is_confined(&request.subject) ? request.subject.project : 0;
}

// Logs the use of another project's object, and returns whether it is refused. `file` is 0 for one of SysV.
__global_subprog int refuse_ipc(struct request *request, __u32 owner, __u64 file, __u32 operation) {
    if (!request || !begin_request(request) || !is_confined(&request->subject) || request->subject.project == owner) {
        return false;
    }
    request->path.dentry = (struct dentry *)file;
    if (file) {
        if (owner_of(&request->path, &request->subject).value) {
            return false; // it lies in a root, whose rules and shares hold
        }
        next_mount(request); // to format the path
    }
    request->operation = operation;
    request->verdict.info.owner = owner;
    request->flags = request->subject.mode == BH_ENFORCE_NONE ? CHECKS_ALL_RULES : 0;
    log_denial(request, BH_CROSS_PROJECT);
    return !is_audited(request);
}

// POSIX shared memory and semaphores are files of /dev/shm, or of hugetlbfs. The pointers from here on are BTF-typed.
static __always_inline bool holds_ipc_objects(const struct super_block *filesystem) {
    if (filesystem->s_magic != TMPFS_MAGIC) {
        return filesystem->s_magic == MQUEUE_MAGIC || filesystem->s_magic == HUGETLBFS_MAGIC;
    }
    const struct bh_machine *known = this_machine();
    return known && filesystem->s_dev == known->shm_device;
}

// These two are for a maker_function. The verifier trusts the inode of a hook's own file or dentry, and no other.
static __always_inline int check_ipc_file(struct request *request, struct dentry *file, struct inode *inode,
                                          enum bh_operation operation) {
    const __u32 *owner = inode && holds_ipc_objects(inode->i_sb) ? bpf_inode_storage_get(&ipc_files, inode, 0, 0) : 0;
    return owner && refuse_ipc(request, *owner, as_address(file), operation) ? -EACCES : 0;
}

static __always_inline int check_process_file(struct request *request, struct dentry *file) {
    const bool is_in_proc = file->d_sb->s_magic == PROC_SUPER_MAGIC;
    return is_in_proc && is_foreign_process(request, as_address(file->d_inode)) ? -ENOENT : 0;
}

__u64 unowned_ipc_files UNPINNED;

// For an inode that gets a name. One that has another was made earlier. That hook cannot refuse, so a failure, which
// takes a machine that is out of memory, is counted and makes health bad.
static __always_inline void label_ipc_file(struct inode *inode) {
    if (holds_ipc_objects(inode->i_sb) && (inode->i_nlink <= 1 || (inode->i_mode & S_IFMT) == S_IFDIR)) {
        __u32 project = project_of_maker();
        if (project && !bpf_inode_storage_get(&ipc_files, inode, &project, BPF_LOCAL_STORAGE_GET_F_CREATE)) {
            __sync_fetch_and_add(&unowned_ipc_files, 1);
        }
    }
}
