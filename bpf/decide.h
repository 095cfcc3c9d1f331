// The decision, with the rules as docs/policy.md numbers them. policy/decision/decide.cpp states the same
// over paths, and a test holds the two against each other.
#pragma once

#include "origins.h"
#include "patterns.h"
#include "rules.h"
#include "ways_out.h"

// A `stat` of another project's root itself, as `ls -l` makes in the directory that holds it.
static __always_inline bool is_lookup(const struct call *call, struct found owner) {
    return call->operation == BH_OP_STAT && is_exact(owner);
}

// For ownership no rule set is asked, but about a share, whose owner's patterns lie in the project's, and about a block
// device, which must be listed.
static __always_inline __u8 sets_to_ask(const struct call *call, struct standing standing) {
    return !(call->flags & FOR_OWNERSHIP) || opens_block_device(call) ? BH_MAX_SETS : is_shared(standing);
}

// Rules 2 and 3, for one rule set.
GLOBAL enum bh_reason ask_rule_set(struct call *call, __u64 set, const struct found *owner) {
    if (!call || !owner || set >= BH_MAX_SETS) {
        return BH_BAD_BINDING;
    }
    const struct rule rule = or_own(call, set, nearest_rule(&call->subject, set, &call->place, *owner));
    const enum bh_reason reason = shortfall(rule, call->need);
    call->verdict.fork = nearer_fork(call->verdict.fork, rule.found.fork);
    if (reason) {
        call->verdict.rule = rule.found.value;
        call->verdict.set = rule.set;
        return reason;
    }
    call->verdict.standing = standing_with(call->verdict.standing, set, rule);
    call->rule_distances[set] = rule.found.distance;
    call->has_patterns |= rule.found.marks & BH_EDGE_PATTERNED;
    return BH_ALLOWED;
}

// Rule 1, for a place that is another project's.
GLOBAL enum bh_reason ask_owner(struct call *call, const struct found *owner) {
    if (!call || !owner) {
        return BH_BAD_BINDING;
    }
    const __u32 shared = shared_rights(call, *owner);
    if (!shared) {
        return is_lookup(call, *owner) ? BH_LOOKUP : BH_CROSS_PROJECT;
    }
    const enum bh_reason reason = bh_shortfall(shared, call->need);
    call->verdict.standing.marks |= reason ? 0 : MARK_SHARED;
    call->verdict.standing.withheld |= ~shared & EVERY_RIGHT; // for the cache, whatever a nearer grant gives
    return reason;
}

// May the subject do, at the place, what takes `call->need`? What is learned on the way stays in the call's verdict.
// Rule 7 is in hook.h: an unbound process never gets here.
//
// Each step is GLOBAL, or the verifier would go through it once for each outcome of those before it.
static __always_inline enum bh_reason decide(struct call *call) {
    const struct bh_subject *who = &call->subject;
    struct found owner = {};
    search_tree(who->owners, &call->place, &owner);
    call->verdict = (struct verdict){standing_under(owner), .fork = owner.fork};
    if (owner.doubt) { // rule 8
        return owner.doubt;
    }
    owner.rights = is_foreign(owner, who) ? 0 : owner.rights; // a root is a rule only of its own project
    enum bh_reason reason = is_foreign(owner, who) ? ask_owner(call, &owner) : BH_ALLOWED; // rule 1
    if (reason) {
        return reason;
    }
    if (who->flags & BH_BROKEN) { // rule 8
        return BH_BAD_BINDING;
    }
    if (!call->need || (call->flags & OWNERSHIP_ONLY)) {
        return BH_ALLOWED;
    }
    call->sets_asked = sets_to_ask(call, call->verdict.standing);
    FOR_EACH_RULE_SET(set, call) {                // rule 4
        reason = ask_rule_set(call, set, &owner); // rules 2 and 3
        if (reason) {
            return reason;
        }
    }
    return judge_ways_out(call); // rule 6
}

// What calls this is inlined: on Linux 6.1 the stack holds no further frame.
GLOBAL enum bh_reason judge_by_paths(struct call *call) {
    return call ? call->verdict.reason = decide(call) : BH_BAD_BINDING;
}

// Patterns only take rights away, so they are asked last.
static __always_inline enum bh_reason judge(struct call *call) {
    return relocate(call) ?: judge_by_paths(call) ?: call->has_patterns ? judge_by_patterns(call) : BH_ALLOWED;
}

// Making or removing a name changes its directory too, whose rights differ only if a rule lists the name.
static __always_inline enum bh_reason judge_name(struct call *call) {
    call->need = BH_WRITE;
    struct dentry *name = call->place.dentry;
    struct standing of_name = {};
    // A loop, since from Linux 7.1 the verifier goes through all of judge() for each place that calls it.
    _Pragma("nounroll") for (int turn = 0; turn < 2 && !judge(call); turn++) {
        if (of_name.is_listed) {
            call->verdict.standing = of_name;
            break;
        }
        of_name = call->verdict.standing;
        if (!of_name.is_listed) {
            break;
        }
        call->place.dentry = READ(name, d_parent);
    }
    call->place.dentry = name;
    return call->verdict.reason;
}

// Rule 5: whether the name is a root, a narrower rule's path, or a directory above one.
static __always_inline bool is_protected(struct standing name) {
    return name.marks & BH_EDGE_PROTECTED;
}

// Rule 5: whether a file that moves gains rights or changes owner.
static __always_inline bool gains(struct standing from, struct standing to) {
    return (from.withheld & ~to.withheld) || from.owner != to.owner;
}
