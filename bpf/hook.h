// Turns a check into programs.
#pragma once

#include "cache.h"
#include "modes.h"
#include "report.h"

// The hook's argument at `index`, as a plain number: checks read through it with READ().
#define ARGUMENT(type, index) ((type)arguments[index])

// Records a refusal, and returns the hook's result. Linux 6.12 must see constants here.
static __always_inline int refuse(struct call *call, enum bh_reason reason) {
    if (!conclude(call, reason)) {
        return 0;
    }
    if (reason == BH_CROSS_PROJECT || reason == BH_LOOKUP) {
        return -ENOENT;
    }
    if (reason == BH_GAINS_RIGHTS) {
        return -EXDEV;
    }
    return call->operation >= BH_OP_MOUNT ? -EPERM : -EACCES;
}

// A check describes the call in `call`, and returns why it is refused, or BH_ALLOWED.
#define CHECK(name) static __always_inline enum bh_reason check_##name(const __u64 *arguments, struct call *call)

// A shortcut returns true only for a call that the check would allow.
#define SHORTCUT(name) static __always_inline bool shortcut_##name(const __u64 *arguments, struct asker asker)

SHORTCUT(none) {
    return false;
}

// Rule 7: a process that is neither bound nor guarded meets no check.
#define PROGRAM(name, applies, shortcut, check)                                      \
    SEC("lsm/" #name)                                                                \
    int on_##name(const __u64 *arguments) {                                          \
        if (!(applies)) {                                                            \
            return 0;                                                                \
        }                                                                            \
        struct call call;                                                            \
        const struct asker asker = {current_cgroup_id(), &call};                     \
        if (is_known_free(asker.cgroup) || shortcut_##shortcut(arguments, asker)) {  \
            return 0;                                                                \
        }                                                                            \
        call = (struct call){};                                                      \
        if (!identify(0, &call.subject)) {                                           \
            return 0;                                                                \
        }                                                                            \
        begin_with_ownership(&call);                                                 \
        _Pragma("nounroll") for (int pass = 0; pass < 2; pass++) {                   \
            const enum bh_reason reason = check_##check(arguments, &call);           \
            if (!(call.flags & FOR_OWNERSHIP) || !goes_on_to_audit(&call, reason)) { \
                return reason ? refuse(&call, reason) : 0;                           \
            }                                                                        \
        }                                                                            \
        return 0;                                                                    \
    }

#define HOOK_IF(name, applies, check) PROGRAM(name, applies, none, check)
#define HOOK(name) PROGRAM(name, true, none, name)
#define QUICK_HOOK(name, shortcut) PROGRAM(name, true, shortcut, name)

// The first security module to refuse ends the chain, so a call that Landlock refuses never
// reaches our hook. This records it from Landlock's own, whichever of the two runs first.
#define AFTER_LANDLOCK(name, applies, check)                                 \
    SEC("fexit/hook_" #name)                                                 \
    int after_##name(__u64 *arguments) {                                     \
        __u64 result = 0;                                                    \
        bpf_get_func_ret(arguments, &result);                                \
        if (!(int)result || !(applies)) {                                    \
            return 0;                                                        \
        }                                                                    \
        struct call call = {.flags = BY_LANDLOCK};                           \
        if (identify(0, &call.subject)) {                                    \
            conclude(&call, check_##check(arguments, &call) ?: BH_LANDLOCK); \
        }                                                                    \
        return 0;                                                            \
    }

#define HOOK_BESIDE_LANDLOCK(name, shortcut) QUICK_HOOK(name, shortcut) AFTER_LANDLOCK(name, true, name)
