// One hook's question, and the decision's answer.
#pragma once

#include "kernel.h"

enum call_flag {
    OWNERSHIP_ONLY = 1, // a stacked filesystem's call on one of its layers
    MAY_BE_HELD = 2,    // harmless if the task already holds such a descriptor
    BY_LANDLOCK = 4,    // Landlock has refused; only the record is missing
    IN_LOOKUP = 8,      // the task's nameidata describes the call
    FOR_OWNERSHIP = 16, // the rule sets are not asked; see modes.h
    MAKES_OVERLAY = 32,
    RELOCATED = 64,    // the place's mount is the origin of `seen_mount`; see origins.h
    FOR_ANOTHER = 128, // the agent asks, so the current task is not the subject's
};

enum { MARK_SHARED = 1 }; // in a standing, where no bh_edge_flag has that bit

// What the decision has learned of a place. Rules 5 and 6 and the cache go on from it.
struct standing {
    __u32 owner;
    __u32 withheld : 20;          // for each rule set, RIGHTS_BITS bits: the rights that it does not give
    __u32 marks : 7;              // BH_EDGE_PROTECTED, BH_EDGE_AGENT_* and MARK_SHARED
    __u32 own_terminals_only : 1; // by any set
    __u32 is_listed : 1;          // some set has a rule for this very name
    __u32 is_unlisted : 1;        // some set has none
    __u32 has_roots_inside : 1;   // a name in it may have another owner
    __u32 has_rules_inside : 1;   // or other rights
};

enum { RIGHTS_BITS = 4, EVERY_RIGHT = BH_READ | BH_WRITE | BH_EXECUTE | BH_CONNECT };

struct verdict {
    struct standing standing;
    __u32 rule; // the one that refused, with `set` as in bh_event
    __u8 set;
    __u8 reason; // a bh_reason
    __u8 fork;   // the nearest of any tree that was asked; see walk.h
};

struct call {
    struct bh_subject subject;
    struct place place;
    struct mount *seen_mount;
    struct verdict verdict;            // the last on `place`
    __u16 rule_distances[BH_MAX_SETS]; // the names between that place and each set's nearest rule
    __u8 has_patterns;                 // in some set
    __u8 sets_asked;
    __u8 is_own_filesystem; // the workload made it
    __u8 operation, need, flags;
};

static __always_inline bool is_bound(const struct bh_subject *subject) {
    return subject->flags & BH_BOUND;
}

// Whether the task is a runtime's or the scheduler's, which set workloads up.
static __always_inline bool is_host(const struct bh_subject *subject) {
    const struct cred *cred = READ(current_task(), cred);
    return has_sys_admin(cred) && (!READ(cred, user_ns, level) || ((subject->flags & BH_JOB) && !READ(cred, euid.val)));
}

static __always_inline bool may_have_mounted(const struct bh_subject *subject) {
    return is_bound(subject) && (subject->flags & BH_CONTAINERS);
}

// As the task came to it.
static __always_inline struct place seen_place(const struct call *call) {
    return (struct place){call->place.dentry, (call->flags & RELOCATED) ? call->seen_mount : call->place.mount};
}
