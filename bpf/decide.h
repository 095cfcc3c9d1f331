// The decision. policy/decision.cpp states the same rules over paths, and a test compares the two.
#pragma once

#include "descriptors.h"
#include "subject.h"
#include "walk.h"

enum call_flag {
    OWNERSHIP_ONLY = 1, // a stacked filesystem's call on one of its layers
    MAY_BE_HELD = 2,    // harmless if the task already holds such a descriptor
    BY_LANDLOCK = 4,    // Landlock has refused; only the record is missing
    IN_LOOKUP = 8,      // the task's nameidata describes the call
};

// Where an object stands with one subject.
struct standing {
    __u32 owner;
    __u32 rule; // what refused, as in bh_event
    __u8 set;
    __u8 rights[BH_MAX_SETS];
    __u8 reason;
    __u8 flags; // standing_flag
};

enum standing_flag { PINNED = 1, DOOR = 2, NEAR_RULE = 4, UNLISTED = 8, AGENTS = 16, SECRET = 32, FORK = 64 };

// One hook's question, and then its answer.
struct call {
    struct bh_subject subject;
    struct place place;
    struct standing standing;
    __u8 operation, need, flags;
    // A rule that counts among the project's, though another tree holds it: a root, or a grant.
    __u8 joined_rights; // with IS_GRANT
    __u32 joined_rank;  // as in `found`, plus one; 0 if there is none
};

enum { IS_GRANT = 128, BEHIND_EVERY_VIEW = 1 << 30 };

// Grants come before the project's rules, which they join.
static __always_inline __u64 slot_in_turn(const struct call *call, __u64 turn) {
    return turn < 2 && (call->subject.flags & BH_GRANTS) ? 1 - turn : turn;
}

static __always_inline void join_grant(struct call *call, const struct found *found) {
    const __u32 rank = (found->rank | ((found->rights & BH_WHERE_UNDECLARED) ? BEHIND_EVERY_VIEW : 0)) + 1;
    const bool holds = (found->flags & BH_EDGE_VALUE) && !((found->rights & BH_THIS_FILESYSTEM) && found->rank >> 16);
    call->standing.rights[1] = BH_READ | BH_WRITE | BH_EXECUTE | BH_CONNECT;
    if (holds && (!call->joined_rank || rank < call->joined_rank)) {
        call->joined_rank = rank;
        call->joined_rights = (found->rights & BH_RIGHTS) | IS_GRANT;
        call->standing.rule = found->value;
    }
}

static __always_inline int refuse(struct call *call, enum bh_reason reason) {
    call->standing.reason = reason;
    return reason;
}

// Applies the tree of owners (rule 1) where `slot` is BH_MAX_SETS, else one rule set (2 and 3).
GLOBAL int consult(struct call *call, __u64 slot) {
    if (!call) {
        return BH_BAD_BINDING;
    }
    struct standing *standing = &call->standing;
    __u32 tree = call->subject.owners;
    if (slot < BH_MAX_SETS) {
        barrier_var(slot); // or the address is computed before the bound is known
        tree = call->subject.sets[slot];
    }
    if (!tree) {
        return BH_ALLOWED;
    }
    struct search search;
    struct found found = find(tree, call->place, &search);
    if (found.doubt) {
        return refuse(call, found.doubt);
    }
    standing->flags |= (found.flags & BH_EDGE_PINNED) ? PINNED : 0;
    standing->flags |= (found.flags & FOUND_FORK) ? FORK : 0;
    barrier_var(slot);
    if (slot >= BH_MAX_SETS) {
        standing->owner = found.value;
        call->joined_rank = found.rights ? found.rank + 1 : 0;
        call->joined_rights = found.rights;
        standing->flags |= ((found.flags & BH_EDGE_DOOR) ? DOOR : 0) | ((found.flags & BH_EDGE_AGENT) ? AGENTS : 0);
        standing->flags |= (found.flags & BH_EDGE_SECRET) ? SECRET : 0;
        if (!found.value || found.value == call->subject.project) {
            return BH_ALLOWED;
        }
        const bool is_lookup = call->operation == BH_OP_STAT && (found.flags & FOUND_EXACT);
        return refuse(call, is_lookup ? BH_LOOKUP : BH_CROSS_PROJECT);
    }
    if (slot == 1 && (call->subject.flags & BH_GRANTS)) {
        join_grant(call, &found);
        return BH_ALLOWED;
    }
    // A project's tree leaves out its roots, so that projects can share one.
    if (slot == 0 && call->joined_rank && (!(found.flags & BH_EDGE_VALUE) || call->joined_rank <= found.rank)) {
        found.value = standing->rule;
        found.rights = call->joined_rights;
        found.flags = BH_EDGE_VALUE | ((__u16)call->joined_rank == 1 ? FOUND_EXACT : 0);
    }
    const __u8 set = (found.rights & IS_GRANT) ? 2 : slot + 1;
    found.rights &= BH_RIGHTS;
    standing->flags |= (found.flags & FOUND_EXACT) ? NEAR_RULE : UNLISTED;
    standing->rights[slot] = found.rights;
    if (!(found.flags & BH_EDGE_VALUE)) {
        return refuse(call, BH_UNDECLARED);
    }
    const enum bh_reason reason = bh_shortfall(found.rights, call->need);
    if (reason) {
        standing->set = set;
        standing->rule = found.value;
    }
    return refuse(call, reason);
}

static __always_inline bool holds_controls(struct dentry *dentry) {
    const unsigned long magic = READ(dentry, d_sb, s_magic);
    return magic == CGROUP2_SUPER_MAGIC || magic == CGROUP_SUPER_MAGIC || magic == BPF_FS_MAGIC;
}

// Rule 6 where it concerns a file.
GLOBAL int leads_out(struct call *call) {
    if (!call) {
        return BH_BAD_BINDING;
    }
    struct dentry *dentry = call->place.dentry;
    const bool bound = call->subject.flags & BH_BOUND;
    if ((call->need & BH_WRITE) && (bound || !is_administrator(READ(current_task(), cred)))) {
        if (holds_controls(dentry) || (call->standing.flags & AGENTS)) {
            return refuse(call, BH_ESCAPE);
        }
    }
    if (!bound) {
        return BH_ALLOWED;
    }
    if (call->standing.flags & SECRET) {
        return refuse(call, BH_ESCAPE);
    }
    const __u32 type = READ(dentry, d_inode, i_mode) & S_IFMT;
    const bool opens = call->operation == BH_OP_OPEN || call->operation == BH_OP_RECEIVE;
    if (type == S_IFBLK && opens && (call->standing.flags & UNLISTED)) {
        return refuse(call, BH_ESCAPE);
    }
    __u8 restrictions = 0;
    for (int slot = 0; slot < BH_MAX_SETS; slot++) {
        restrictions |= call->standing.rights[slot];
    }
    if (type == S_IFCHR && (restrictions & BH_OWN_TERMINALS) && is_foreign_terminal(&call->subject, dentry)) {
        return refuse(call, BH_UNDECLARED);
    }
    return BH_ALLOWED;
}

// A sandbox's own tmpfs answers to the sandbox's rules alone.
GLOBAL int waive_project(struct call *call) {
    if (!call) {
        return false;
    }
    struct dentry *dentry = call->place.dentry;
    const __u32 device = READ(dentry, d_sb, s_dev);
    const __u64 *serial = bpf_map_lookup_elem(&filesystems, &device);
    if (!serial || !(*serial & BH_PRIVATE_FILESYSTEM)) {
        return false;
    }
    call->standing.reason = call->standing.set = 0;
    call->standing.rights[0] = BH_READ | BH_WRITE | BH_EXECUTE;
    return true;
}

// The one decision: may the subject do what takes `need` at `place`? Returns a bh_reason.
static __always_inline int decide(struct call *call) {
    call->standing = (struct standing){};
    int reason = consult(call, BH_MAX_SETS);
    if (!reason && (call->subject.flags & BH_BROKEN)) {
        return refuse(call, BH_BAD_BINDING);
    }
    if (reason || !call->need || (call->flags & OWNERSHIP_ONLY)) {
        return reason;
    }
    for (int turn = 0; turn < BH_MAX_SETS; turn++) {
        reason = consult(call, slot_in_turn(call, turn));
        if (reason && !(slot_in_turn(call, turn) == 0 && waive_project(call))) {
            return reason;
        }
    }
    return leads_out(call);
}

// Making or removing a name changes its directory too, whose rights differ only at a rule's path.
GLOBAL int decide_name(struct call *call) {
    if (!call) {
        return BH_BAD_BINDING;
    }
    call->need = BH_WRITE;
    int reason = decide(call);
    if (reason || !(call->standing.flags & NEAR_RULE)) {
        return reason;
    }
    struct dentry *name = call->place.dentry;
    const struct standing of_name = call->standing;
    call->place.dentry = READ(name, d_parent);
    reason = decide(call);
    call->place.dentry = name;
    if (!reason) {
        call->standing = of_name;
    }
    return reason;
}

// Rule 5: whether a file that moves from one standing to another gains rights or changes owner.
static __always_inline bool gains(const struct standing *from, const struct standing *to) {
    __u32 gained = 0;
    for (int slot = 0; slot < BH_MAX_SETS; slot++) {
        gained |= to->rights[slot] & ~from->rights[slot];
    }
    return (gained & ~BH_OWN_TERMINALS) || from->owner != to->owner;
}
