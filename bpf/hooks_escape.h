// Rule 6: the escapes from confinement that are neither a file nor a mount.
#pragma once

#include "objects.h"
#include "verdict.h"

static __always_inline enum bh_reason check_way_out(struct request *request, int operation) {
    request->operation = operation;
    return is_confined(&request->subject) ? BH_ESCAPE : BH_ALLOWED;
}

static __always_inline enum bh_reason check_task_alloc(const __u64 *arguments, struct request *request) {
    return request->subject.kind == BH_KIND_LOGIN ? BH_ALLOWED : check_way_out(request, BH_OP_CLONE);
}

SEC("lsm/task_alloc")
int on_task_alloc(const __u64 *arguments) {
    return (arguments[1] & CLONE_INTO_CGROUP) ? enforce(arguments, no_fast_path, check_task_alloc) : 0;
}

// Whether `own` is a launcher's cgroup, and `other` lies in it.
static __always_inline bool is_launcher(struct cgroup *own, __u64 other) {
    const __u64 id = READ(own, kn, id);
    const struct bh_binding *binding = bpf_map_lookup_elem(&bindings, &id);
    return binding && (binding->flags & BH_LAUNCHER) && ancestor_id((struct cgroup *)other, READ(own, level)) == id;
}

// Also guards /proc/PID/{root,cwd,fd,mem,environ}, process_vm_readv, pidfd_getfd and kcmp.
static __always_inline enum bh_reason check_ptrace_access_check(const __u64 *arguments, struct request *request) {
    // `ps` causes this check on every process, only to choose which fields to show.
    if (arguments[1] & PTRACE_MODE_NOAUDIT) {
        request->flags |= NOT_LOGGED;
    }
    request->operation = BH_OP_PTRACE;
    const __u64 traced = (__u64)cgroup_of(ARGUMENT(struct task_struct *, 0));
    // A sandbox's relay, which has all of the sandbox's rights, looks there for the program that connects.
    const bool looks_inside = !(arguments[1] & PTRACE_MODE_ATTACH) && is_launcher(request->cgroup, traced);
    return looks_inside || has_same_rights(&request->subject, traced) ? BH_ALLOWED
                                                                      : check_way_out(request, BH_OP_PTRACE);
}

SEC("lsm/ptrace_access_check")
int on_ptrace_access_check(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_ptrace_access_check);
}

SEC("fexit/hook_ptrace_access_check")
int after_landlock_ptrace_access_check(const __u64 *arguments) {
    return log_landlock_denial(arguments, check_ptrace_access_check);
}

static __always_inline enum bh_reason check_ptrace_traceme(const __u64 *arguments, struct request *request) {
    const bool is_same_subject = has_same_rights(&request->subject, (__u64)cgroup_of(current_task()));
    return is_same_subject ? BH_ALLOWED : check_way_out(request, BH_OP_PTRACE);
}

// Here the subject is the tracer, which is the argument. The caller is the task being traced.
SEC("lsm/ptrace_traceme")
int on_ptrace_traceme(const __u64 *arguments) {
    struct request request = {.cgroup = cgroup_of(ARGUMENT(struct task_struct *, 0))};
    if (identify_process(&request, as_address(ARGUMENT(void *, 0))) == BH_KIND_FREE) {
        return 0;
    }
    return log_and_enforce(&request, verdict_on(arguments, &request, check_ptrace_traceme));
}

static __always_inline bool is_agent(struct task_struct *task) {
    return (__u32)task->tgid == state.agent_pid && task->group_leader->start_time == state.agent_start_time;
}

// A sandbox may signal only tasks confined at least as narrowly. A signal with a `cred` argument comes from a driver.
static __always_inline enum bh_reason check_task_kill(const __u64 *arguments, struct request *request) {
    struct task_struct *target = ARGUMENT(struct task_struct *, 0);
    request->operation = BH_OP_SIGNAL;
    const bool leaves_sandbox = !arguments[3] && has_sandbox(&request->subject) &&
                                !is_confined_within(&request->subject, (__u64)cgroup_of(target));
    const bool reaches_agent = is_agent(target) && checks_every_way_out(request);
    return leaves_sandbox || reaches_agent ? check_way_out(request, BH_OP_SIGNAL) : BH_ALLOWED;
}

SEC("lsm/task_kill")
int on_task_kill(const __u64 *arguments) {
    return ARGUMENT(int, 2) ? enforce(arguments, no_fast_path, check_task_kill) : 0;
}

SEC("fexit/hook_task_kill")
int after_landlock_task_kill(const __u64 *arguments) {
    return ARGUMENT(int, 2) ? log_landlock_denial(arguments, check_task_kill) : 0;
}

// Root may open a pinned map or link with no capability.
static __always_inline enum bh_reason check_bpf(const __u64 *arguments, struct request *request) {
    const int command = ARGUMENT(int, 0);
    const bool opens = command == BPF_OBJ_GET || command == BPF_PROG_GET_FD_BY_ID || command == BPF_MAP_GET_FD_BY_ID ||
                       command == BPF_LINK_GET_FD_BY_ID;
    return opens ? check_way_out(request, BH_OP_BPF) : BH_ALLOWED;
}

SEC("lsm/bpf")
int on_bpf(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_bpf);
}

// An io_uring request under registered credentials would be mistaken for overlayfs's; see is_layer_call().
static __always_inline enum bh_reason check_uring_override_creds(const __u64 *arguments, struct request *request) {
    return check_way_out(request, BH_OP_IO_URING);
}

SEC("lsm/uring_override_creds")
int on_uring_override_creds(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_uring_override_creds);
}

// A socket keeps the cgroup that it was made in.
static __always_inline enum bh_reason check_connect(struct request *request, struct sock *other) {
    if (has_same_rights(&request->subject, (__u64)READ(other, sk_cgrp_data.cgroup))) {
        return BH_ALLOWED;
    }
    request->path = path_of(&((struct unix_sock *)other)->path);
    request->operation = BH_OP_CONNECT;
    request->need = BH_CONNECT;
    const enum bh_reason reason = request->path.dentry ? check_object(request) : BH_ESCAPE;
    if (!reason || (request->verdict.info.edge_flags & BH_EDGE_AGENT_SOCKET)) {
        return BH_ALLOWED;
    }
    if (reason == BH_CROSS_PROJECT) {
        return reason;
    }
    return is_bound(&request->subject) && checks_every_way_out(request) ? BH_ESCAPE : BH_ALLOWED;
}

static __always_inline enum bh_reason check_unix_stream_connect(const __u64 *arguments, struct request *request) {
    return check_connect(request, ARGUMENT(struct sock *, 1));
}

SEC("lsm/unix_stream_connect")
int on_unix_stream_connect(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_unix_stream_connect);
}

// Runs for every datagram. A socket that is already connected was checked then, or passed in.
static __always_inline enum bh_reason check_unix_may_send(const __u64 *arguments, struct request *request) {
    struct unix_sock *sender = (struct unix_sock *)READ(ARGUMENT(struct socket *, 0), sk);
    struct sock *other = READ(ARGUMENT(struct socket *, 1), sk);
    return READ(sender, peer) == other ? BH_ALLOWED : check_connect(request, other);
}

SEC("lsm/unix_may_send")
int on_unix_may_send(const __u64 *arguments) {
    return enforce(arguments, no_fast_path, check_unix_may_send);
}
