// Who owns a place, and which rule of each rule set holds there.
#pragma once

#include "call.h"
#include "walk.h"

// A subject's rule sets are its project's, and then one for each sandbox. A job's or a pod's grants lie where
// the first sandbox's rules would, and count as part of the project's.
enum { PROJECT_SET = 0, GRANTS_SET = 1 };

static __always_inline bool has_rule_set(const struct bh_subject *who, __u32 set) {
    return who->sets[set] && !(set == GRANTS_SET && (who->flags & BH_GRANTS));
}

// Volatile, or the verifier would go through the rules once for each number.
static __always_inline bool asks_rule_set(const struct call *call, __u32 set) {
    return set < *(const volatile __u8 *)&call->sets_asked && has_rule_set(&call->subject, set);
}

// Unrolled, the loop takes more stack than Linux 6.1 has left.
#define FOR_EACH_RULE_SET(set, call) \
    _Pragma("nounroll") for (__u32 set = 0; (set) < BH_MAX_SETS; (set)++) if (asks_rule_set(call, set))

struct rule {
    struct found found; // its `value` is the rule's number
    __u8 set;           // as in bh_event; 0 if there is no rule
};

// Its `value` is a project's id, BH_UNCLAIMED, or 0 for no project.
static __always_inline struct found owner_of(const struct place *where, const struct bh_subject *who) {
    return find(who->owners, where);
}

static __always_inline bool is_foreign(struct found owner, const struct bh_subject *who) {
    return owner.value && owner.value != who->project;
}

// What its owner shares of a foreign place: BH_SHARED with the rights, or 0. A share does not reach what a mount
// shows inside it, since that has its owner on another trail.
static __always_inline __u32 shared_rights(const struct call *call, struct found owner) {
    const struct bh_subject *who = &call->subject;
    if (!(who->flags & BH_HAS_SHARES) || (call->flags & OWNERSHIP_ONLY) || (call->need & BH_CONNECT)) {
        return 0;
    }
    // A job's or a pod's outer cgroup has a project but no rule set, and must still reach what is shared with that.
    const struct found share = find((__u32)project_in(who->owners, who->project), &call->place);
    if (!(share.rights & BH_SHARED) || share.doubt || share.crossings != owner.crossings ||
        share.distance > owner.distance) {
        return 0;
    }
    return (share.rights & BH_READ) || (is_exact(share) && !call->need) ? share.rights : 0;
}

static __always_inline bool is_shared(struct standing standing) {
    return standing.marks & MARK_SHARED;
}

static __always_inline struct rule rule_in(const struct bh_subject *who, __u32 set, const struct place *where) {
    const struct found found = find(who->sets[set], where);
    return (struct rule){found, found.has_value && !found.doubt ? set + 1 : 0};
}

// A project's tree leaves out its roots, so that projects can share one. The owners' has their rights.
static __always_inline struct rule rule_of_root(struct found owner) {
    return (struct rule){{.crossings = owner.crossings,
                          .distance = owner.distance,
                          .rights = owner.rights,
                          .has_value = owner.rights != 0},
                         PROJECT_SET + 1};
}

static __always_inline struct rule grant_at(const struct bh_subject *who, const struct place *where) {
    struct rule grant = rule_in(who, GRANTS_SET, where);
    if ((grant.found.rights & BH_THIS_FILESYSTEM) && grant.found.crossings) {
        grant.found.has_value = false;
        grant.found.rights = grant.set = 0;
    }
    return grant;
}

static __always_inline __u64 remoteness(struct rule rule) {
    const __u64 yields = rule.found.rights & BH_WHERE_UNDECLARED;
    return rule.found.has_value ? yields << 32 | (__u32)rule.found.crossings << 16 | rule.found.distance : ~0ULL;
}

// Of two rules that lie equally near, the first. What either tree says of the name itself holds.
static __always_inline struct rule nearer(struct rule first, struct rule second) {
    struct rule rule = first.found.has_value && remoteness(first) <= remoteness(second) ? first : second;
    rule.found.marks = first.found.marks | second.found.marks;
    rule.found.fork = nearer_fork(first.found.fork, second.found.fork);
    rule.found.doubt = first.found.doubt ?: second.found.doubt;
    return rule;
}

GLOBAL int is_private(__u64 file) {
    struct dentry *dentry = (struct dentry *)file;
    const __u32 device = READ(dentry, d_sb, s_dev);
    const __u64 *serial = bpf_map_lookup_elem(&filesystems, &device);
    return serial && (*serial & BH_PRIVATE_FILESYSTEM);
}

static __always_inline struct rule nearest_rule(const struct bh_subject *who, __u32 set, const struct place *where,
                                                struct found owner) {
    if (set == PROJECT_SET && is_private((__u64)where->dentry)) { // which answers to the sandbox's rules alone
        return (struct rule){{.distance = 1, .rights = EVERY_RIGHT, .has_value = true}};
    }
    struct rule listed = rule_in(who, set, where);
    if (set != PROJECT_SET) {
        return listed;
    }
    if (owner.rights && listed.found.protected_on > owner.crossings) { // the root's rule has ended the search before
        listed.found.marks &= ~BH_EDGE_PROTECTED;
    }
    const struct rule granted = (who->flags & BH_GRANTS) ? grant_at(who, where) : (struct rule){};
    return nearer(nearer(rule_of_root(owner), granted), listed);
}

// A set with the `containers` preset gives every right in a filesystem that the workload has made.
static __always_inline struct rule or_own(const struct call *call, __u32 set, struct rule rule) {
    if (call->is_own_filesystem && !rule.found.has_value && (call->subject.mounting_sets >> set & 1)) {
        rule.found.has_value = true;
        rule.found.rights = EVERY_RIGHT;
        rule.found.distance = 1;
    }
    return rule;
}

// Why the rule does not cover `need`, or BH_ALLOWED.
static __always_inline enum bh_reason shortfall(struct rule rule, __u32 need) {
    if (rule.found.doubt) {
        return rule.found.doubt;
    }
    return rule.found.has_value ? bh_shortfall(rule.found.rights & BH_RIGHTS, need) : BH_UNDECLARED;
}

static __always_inline struct standing standing_under(struct found owner) {
    return (struct standing){.owner = owner.value, .marks = owner.marks, .has_roots_inside = is_fork(owner)};
}

static __always_inline struct standing standing_with(struct standing standing, __u32 set, struct rule rule) {
    standing.withheld |= (~rule.found.rights & EVERY_RIGHT) << (set * RIGHTS_BITS);
    standing.marks |= rule.found.marks;
    standing.own_terminals_only |= (rule.found.rights & BH_OWN_TERMINALS) != 0;
    standing.is_listed |= is_exact(rule.found);
    standing.is_unlisted |= !is_exact(rule.found);
    standing.has_rules_inside |= is_fork(rule.found);
    return standing;
}
