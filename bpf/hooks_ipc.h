// Hooks on IPC objects. on_file_open() has the check for opening one that is a file.
#pragma once

#include "neighbours.h"

// A SysV object is known by its address. Only the machine's own IPC namespace is shared, and its limits fit the map.
static __always_inline int label_sysv_object(const __u64 *arguments) {
    const __u64 object = arguments[0];
    const __u32 project = READ(current_task(), nsproxy, ipc_ns, ns.inum) == IPC_NS_INIT_INO ? project_of_maker() : 0;
    return project && bpf_map_update_elem(&ipc_objects, &object, &project, BPF_ANY) ? -ENOSPC : 0;
}

static __always_inline int forget_sysv_object(const __u64 *arguments) {
    const __u64 object = arguments[0];
    bpf_map_delete_elem(&ipc_objects, &object);
    return 0;
}

static __always_inline int check_sysv_object(const __u64 *arguments) {
    const __u64 object = arguments[0];
    const __u32 *owner = bpf_map_lookup_elem(&ipc_objects, &object);
    struct request request;
    request.cgroup = cgroup_of_current(bpf_get_current_task_btf());
    return owner && refuse_ipc(&request, *owner, 0, BH_OP_IPC) ? -EACCES : 0;
}

static __always_inline int check_ipc_name(struct dentry *file, enum bh_operation operation) {
    struct request request;
    request.cgroup = cgroup_of_current(bpf_get_current_task_btf());
    return check_ipc_file(&request, file, file->d_inode, operation);
}

SEC("lsm/shm_alloc_security")
int on_shm_alloc_security(const __u64 *arguments) {
    return label_sysv_object(arguments);
}

SEC("lsm/shm_free_security")
int on_shm_free_security(const __u64 *arguments) {
    return forget_sysv_object(arguments);
}

SEC("lsm/sem_alloc_security")
int on_sem_alloc_security(const __u64 *arguments) {
    return label_sysv_object(arguments);
}

SEC("lsm/sem_free_security")
int on_sem_free_security(const __u64 *arguments) {
    return forget_sysv_object(arguments);
}

SEC("lsm/msg_queue_alloc_security")
int on_msg_queue_alloc_security(const __u64 *arguments) {
    return label_sysv_object(arguments);
}

SEC("lsm/msg_queue_free_security")
int on_msg_queue_free_security(const __u64 *arguments) {
    return forget_sysv_object(arguments);
}

SEC("lsm/ipc_permission")
int on_ipc_permission(const __u64 *arguments) {
    return check_sysv_object(arguments);
}

// Removing an object, or changing its owner, does not come to ipc_permission.
SEC("lsm/shm_shmctl")
int on_shm_shmctl(const __u64 *arguments) {
    return check_sysv_object(arguments);
}

SEC("lsm/sem_semctl")
int on_sem_semctl(const __u64 *arguments) {
    return check_sysv_object(arguments);
}

SEC("lsm/msg_queue_msgctl")
int on_msg_queue_msgctl(const __u64 *arguments) {
    return check_sysv_object(arguments);
}

// mq_unlink has no path hook.
SEC("lsm/inode_unlink")
int on_inode_unlink(const __u64 *arguments) {
    return check_ipc_name(ARGUMENT(struct dentry *, 1), BH_OP_UNLINK);
}

SEC("lsm/inode_rmdir")
int on_inode_rmdir(const __u64 *arguments) {
    return check_ipc_name(ARGUMENT(struct dentry *, 1), BH_OP_RMDIR);
}

SEC("lsm/inode_rename")
int on_inode_rename(const __u64 *arguments) {
    return check_ipc_name(ARGUMENT(struct dentry *, 1), BH_OP_RENAME)
               ?: check_ipc_name(ARGUMENT(struct dentry *, 3), BH_OP_RENAME);
}
