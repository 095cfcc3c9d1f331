// From a cgroup to the project and rule sets that hold for it.
#pragma once

#include "edges.h"
#include "overflow.h"

struct ancestry {
    struct cgroup *cgroup; // null for the current task's
    struct bh_subject subject;
};

static __always_inline __u64 ancestor_id(struct cgroup *cgroup, __u32 level) {
    if (!cgroup) {
        return bpf_get_current_ancestor_cgroup_id((int)level);
    }
    if ((int)level > READ(cgroup, level)) {
        return 0;
    }
    struct cgroup *ancestor = pointer_at((void *)&cgroup->ancestors, level);
    return READ(ancestor, kn, id);
}

static __always_inline void join_project(struct bh_subject *subject, __u32 project, __u32 flag) {
    if (!project) {
        return;
    }
    if (subject->project && subject->project != project) {
        subject->flags |= BH_BROKEN;
    }
    subject->project = project;
    subject->flags |= flag;
}

static long add_level(__u32 level, struct ancestry *ancestry) {
    const __u32 levels = bound_levels >> level;
    if (!(levels & 1)) {
        return levels ? LOOP_AGAIN : LOOP_END;
    }
    const __u64 id = ancestor_id(ancestry->cgroup, level);
    if (!id) {
        return LOOP_END;
    }
    struct bh_subject *subject = &ancestry->subject;
    const volatile struct bh_binding *binding = bpf_map_lookup_elem(&bindings, &id);
    if (!binding) {
        if (id == self_test.unbound_cgroup) {
            subject->sets[1] = self_test.rules;
            subject->sandboxes = 1;
            subject->flags |= BH_BOUND | BH_QUIET;
        }
        return LOOP_AGAIN;
    }
    // In the reverse order of their writing, so that no field is seen without those that qualify it.
    const __u32 project = binding->project;
    const __u32 rules = binding->rules;
    const __u32 flags = binding->flags;
    subject->flags |= flags | ((flags & BH_OWNERSHIP) ? BH_GUARD : 0);
    subject->flags |= ((flags & BH_GRANTS) && subject->sandboxes) ? BH_BROKEN : 0; // grants are the first set
    join_project(subject, project, (flags & BH_OWNERSHIP) ? 0 : BH_BOUND);
    join_project(subject, binding->matched, BH_BOUND);
    if (rules) {
        __u64 slot = subject->sandboxes + 1;
        barrier_var(slot);
        if (slot < BH_MAX_SETS) {
            subject->sets[slot] = rules;
            subject->sandboxes = slot;
            subject->mounting_sets |= (flags & BH_CONTAINERS) ? 1U << slot : 0;
        } else {
            subject->flags |= BH_BROKEN;
        }
        subject->flags |= BH_BOUND;
    }
    return LOOP_AGAIN;
}

static long guard_overflowed_level(__u32 level, struct ancestry *ancestry) {
    const __u64 id = ancestor_id(ancestry->cgroup, level + 1); // no pattern matches the top
    if (id && has_overflowed(id)) {
        ancestry->subject.flags |= BH_GUARD;
    }
    return id ? LOOP_AGAIN : LOOP_END;
}

// Spares the processes that no rule applies to the search through their ancestors.
static __always_inline bool is_known_free(__u64 cgroup_id) {
    return *(volatile __u64 *)&free_cgroups[cgroup_id % BH_FREE_CGROUPS] == cgroup_id + binding_epoch;
}

// Call it after the change. Clearing the slots in turn leaves no entry for a wrapped epoch to revive.
static __always_inline void outdate_caches(void) {
    const __u64 epoch = __sync_fetch_and_add(&binding_epoch, 1ULL << BH_CGROUP_ID_BITS);
    free_cgroups[(epoch >> BH_CGROUP_ID_BITS) % BH_FREE_CGROUPS] = 0;
    __sync_fetch_and_add(&cache_epoch, 1);
}

static __always_inline __u32 *mounting_word(__u32 project) {
    return &mounting_projects[(project / 32) % (sizeof(mounting_projects) / sizeof(__u32))];
}

// Its mounts outlast the preset or the mode that let them be made.
static __always_inline bool has_mounted(__u32 project) {
    return *(volatile __u32 *)mounting_word(project) >> (project % 32) & 1;
}

// Returns whether any rule applies: the cgroup is bound, or guarded and not exempt.
GLOBAL int identify(__u64 cgroup, struct bh_subject *subject) {
    if (!subject) {
        return true;
    }
    struct ancestry ancestry = {.cgroup = (struct cgroup *)cgroup};
    const __u64 epoch = *(volatile __u64 *)&binding_epoch;
    FORGET(ancestry);
    bpf_loop(BH_MAX_CGROUP_LEVEL, add_level, &ancestry, 0);
    if (ancestry.subject.flags & (BH_EXEMPT | BH_RELEASED)) {
        ancestry.subject.flags &= ~BH_GUARD;
    }
    if (has_any_overflowed()) {
        bpf_loop(BH_PATTERN_TOKENS, guard_overflowed_level, &ancestry, 0);
    }
    *subject = ancestry.subject;
    if (!(subject->flags & (BH_BOUND | BH_GUARD))) {
        if (!cgroup) {
            const __u64 id = bpf_get_current_cgroup_id();
            free_cgroups[id % BH_FREE_CGROUPS] = id + epoch;
        }
        return false;
    }
    if (subject->flags & BH_QUIET) {
        subject->owners = self_test.owners;
        return self_test.instance == instance;
    }
    subject->owners = current_owners();
    if (subject->project) {
        const __u64 project = project_in(subject->owners, subject->project);
        const __u32 flags = project >> 32;
        subject->flags |= flags | has_mounted(subject->project) * BH_CONTAINERS;
        subject->mounting_sets |= (flags & BH_CONTAINERS) != 0;
        if (subject->flags & BH_BOUND) {
            subject->sets[0] = (__u32)project;
            subject->flags |= project ? 0 : BH_BROKEN;
        }
    }
    if (subject->flags & BH_BROKEN) {
        subject->flags &= ~(BH_AUDIT | BH_KEPT_APART);
    }
    return true;
}

static __always_inline __u64 cgroup_of(struct task_struct *task) {
    return (__u64)READ(task, cgroups, dfl_cgrp);
}

// Equal rule sets share one tree, so their ids can be compared. Grants are left out: a pod's
// containers, and a job's steps, must reach each other.
static __always_inline bool same_rights(const struct bh_subject *a, const struct bh_subject *b) {
    __u32 difference = (a->project ^ b->project) | ((a->flags | b->flags) & BH_BROKEN);
    difference |= !(a->flags & (BH_BOUND | BH_GUARD)) ^ !(b->flags & (BH_BOUND | BH_GUARD));
    difference |= (a->flags ^ b->flags) & (BH_BOUND | BH_GRANTS);
    difference |= (a->flags & BH_GRANTS) ? 0 : a->sets[1] ^ b->sets[1];
    difference |= (a->mounting_sets ^ b->mounting_sets) >> 1;
    // One could mount in the namespace that the other began in, and trusts.
    difference |= ((a->flags | b->flags) & BH_CONTAINERS) ? (a->flags ^ b->flags) & BH_START_LEVEL : 0;
    for (int set = 2; set < BH_MAX_SETS; set++) {
        difference |= a->sets[set] ^ b->sets[set];
    }
    return !difference;
}

GLOBAL int shares_rights_with(const struct bh_subject *subject, __u64 cgroup) {
    struct bh_subject other = {};
    return subject && cgroup && identify(cgroup, &other) && same_rights(subject, &other);
}

static __always_inline bool has_sandbox(const struct bh_subject *subject) {
    return subject->sandboxes > ((subject->flags & BH_GRANTS) ? 1 : 0);
}

// Whether the cgroup has the subject's project and sandboxes, and perhaps more of those.
GLOBAL int is_confined_within(const struct bh_subject *subject, __u64 cgroup) {
    struct bh_subject other = {};
    if (!subject || !cgroup || !identify(cgroup, &other)) {
        return false;
    }
    __u32 difference = subject->project ^ other.project;
    for (int set = 1; set < BH_MAX_SETS; set++) {
        const bool is_sandbox = set <= subject->sandboxes && (set > 1 || !(subject->flags & BH_GRANTS));
        difference |= is_sandbox ? subject->sets[set] ^ other.sets[set] : 0;
    }
    return !difference;
}
