// From a cgroup to its subject: the kind, the project and the rule sets that hold for it.
#pragma once

#include "edges.h"
#include "overflow.h"
#include "request.h"

// The combined bindings of a cgroup and its ancestors. `subject.flags` is the union of their flags.
struct ancestry {
    struct cgroup *cgroup;
    struct bh_subject subject;
    __u32 is_bound, is_login;
};

static __always_inline struct cgroup *cgroup_of(struct task_struct *task) {
    return READ(task, cgroups, dfl_cgrp);
}

// A removed cgroup has lost its binding.
static __always_inline bool is_removed(struct cgroup *cgroup) {
    return !(READ(cgroup, self.flags) & CSS_ONLINE);
}

// The id of the cgroup's ancestor at `level`, or 0 past the cgroup's own level.
static __always_inline __u64 ancestor_id(struct cgroup *cgroup, __u32 level) {
    if ((int)level > READ(cgroup, level)) {
        return 0;
    }
    struct cgroup *ancestor = pointer_at((void *)&cgroup->ancestors, level);
    return READ(ancestor, kn, id);
}

// Returns whether the cgroup has an entry in that map.
static __always_inline bool read_binding(void *map, const __u64 *cgroup_id, struct bh_binding *copy) {
    const volatile struct bh_binding *binding = bpf_map_lookup_elem(map, cgroup_id);
    if (!binding) {
        return false;
    }
    // In the reverse of query_cgroup()'s write order, so that no field is seen without those that qualify it.
    copy->matched = binding->matched;
    copy->project = binding->project;
    copy->rules = binding->rules;
    copy->flags = binding->flags;
    return bpf_map_lookup_elem(map, cgroup_id); // if it was deleted meanwhile, its memory may have been reused
}

static __always_inline void join_project(struct bh_subject *subject, __u32 project) {
    if (project) {
        subject->flags |= subject->project && subject->project != project ? BH_BROKEN : 0;
        subject->project = project;
    }
}

static __always_inline void add_rule_set(struct bh_subject *subject, __u32 rules, __u32 flags) {
    __u64 slot = subject->sandboxes + 1;
    barrier_var(slot);
    if (slot >= BH_MAX_SETS || ((flags & BH_GRANTS) && subject->sandboxes)) { // grants are the first set
        subject->flags |= BH_BROKEN;
        return;
    }
    subject->sets[slot] = rules;
    subject->sandboxes = slot;
    subject->mounting_sets |= (flags & BH_CONTAINERS) ? 1U << slot : 0;
}

static long add_binding(__u32 level, struct ancestry *ancestry) {
    const __u32 levels = state.bound_levels >> level;
    if (!(levels & 1)) {
        return levels ? LOOP_AGAIN : LOOP_END;
    }
    const __u64 id = ancestor_id(ancestry->cgroup, level);
    if (!id) {
        return LOOP_END;
    }
    struct bh_binding binding;
    if (!read_binding(&bindings, &id, &binding)) {
        if (id != state.self_test.unbound_cgroup) {
            return LOOP_AGAIN;
        }
        binding = (struct bh_binding){.rules = state.self_test.rules, .flags = BH_QUIET};
    }
    if (binding.flags & BH_OWN_PROJECT) {
        ancestry->subject.project = 0;
        ancestry->subject.flags &= ~(BH_EXEMPT | BH_EXEMPT_BY_AGENT);
    }
    ancestry->subject.flags |= binding.flags;
    ancestry->is_bound |= binding.matched | binding.rules | ((binding.flags & BH_OUTER_CGROUP) ? 0 : binding.project);
    ancestry->is_login |= binding.flags & BH_LOGIN;
    join_project(&ancestry->subject, binding.project);
    join_project(&ancestry->subject, binding.matched);
    if (binding.rules) {
        add_rule_set(&ancestry->subject, binding.rules, binding.flags);
    }
    return LOOP_AGAIN;
}

static long add_overflow(__u32 level, struct ancestry *ancestry) {
    const __u64 id = ancestor_id(ancestry->cgroup, level);
    struct bh_binding wanted;
    if (read_binding(&overflowed, &id, &wanted)) {
        ancestry->subject.flags |= wanted.matched ? BH_BROKEN : wanted.flags;
        ancestry->is_login |= wanted.flags & BH_LOGIN;
    }
    ancestry->subject.flags |= is_unrecorded(id) ? BH_BROKEN : 0;
    return id ? LOOP_AGAIN : LOOP_END;
}

static __always_inline enum bh_kind kind_of(const struct ancestry *ancestry) {
    const __u32 flags = ancestry->subject.flags;
    if (flags & BH_BROKEN) {
        return BH_KIND_BROKEN;
    }
    if (ancestry->is_bound) {
        return BH_KIND_BOUND;
    }
    if (flags & (BH_EXEMPT | BH_EXEMPT_BY_AGENT)) {
        return BH_KIND_FREE;
    }
    if (!(flags & (BH_GUARD | BH_OUTER_CGROUP))) {
        return ancestry->is_login ? BH_KIND_LOGIN : BH_KIND_FREE;
    }
    return ancestry->subject.project ? BH_KIND_OUTER : BH_KIND_GUARDED;
}

static __always_inline __u32 *mounting_word(__u32 project) {
    return &state.mounting_projects[(project / 32) % (BH_MAX_PROJECTS / 32)];
}

// Whether a workload of the project ever mounted. Its mounts outlast the preset or the mode that allowed them.
static __always_inline bool has_mounted(__u32 project) {
    return *(volatile __u32 *)mounting_word(project) >> (project % 32) & 1;
}

// An outer cgroup gets the project's tree too, since that holds the shares and what their owners deny in them.
static __always_inline void add_project(struct bh_subject *subject) {
    const __u64 project = project_in(subject->owners, subject->project);
    const __u32 flags = project >> 32;
    subject->sets[0] = (__u32)project;
    subject->flags |= (flags & BH_SUBJECT_FLAGS) | has_mounted(subject->project) * BH_CONTAINERS;
    subject->mounting_sets |= (flags & BH_CONTAINERS) != 0;
    if (!project && subject->kind == BH_KIND_BOUND) {
        subject->kind = BH_KIND_BROKEN;
    }
    if ((flags & BH_AUDIT) && subject->kind != BH_KIND_BROKEN) {
        subject->mode = (flags & BH_MODE_OWNERSHIP) ? BH_ENFORCE_OWNERSHIP : BH_ENFORCE_NONE;
    }
}

// Returns the subject's kind.
__global_subprog enum bh_kind identify_cgroup(__u64 cgroup, struct bh_subject *subject) {
    if (!subject) {
        return BH_KIND_BROKEN;
    }
    struct ancestry ancestry = {.cgroup = (struct cgroup *)cgroup};
    hide_from_verifier(ancestry);
    if (has_any_overflowed()) { // first, since a cgroup gets its binding before it leaves `overflowed`
        bpf_loop(BH_GLOB_TOKENS, add_overflow, &ancestry, 0); // no cgroup pattern matches at a deeper level
    }
    bpf_loop(BH_MAX_CGROUP_LEVEL, add_binding, &ancestry, 0);
    *subject = ancestry.subject;
    subject->kind = kind_of(&ancestry);
    subject->flags &= BH_SUBJECT_FLAGS;
    if (subject->flags & BH_QUIET) { // a self-test's cgroup, which only the programs under test confine
        subject->owners = state.self_test.owners;
        subject->kind = state.self_test.instance == instance ? BH_KIND_BOUND : BH_KIND_FREE;
    } else if (subject->kind != BH_KIND_FREE) {
        subject->owners = current_owners();
        if (subject->project) {
            add_project(subject);
        }
    }
    return subject->kind;
}

// Equal rule sets share one tree, so their ids can be compared. Grants are left out: a pod's containers, and a job's
// steps, must reach each other.
static __always_inline bool have_same_rules(const struct bh_subject *a, const struct bh_subject *b) {
    __u32 difference = (a->project ^ b->project) | ((a->flags ^ b->flags) & BH_GRANTS);
    difference |= (a->flags & BH_GRANTS) ? 0 : a->sets[1] ^ b->sets[1];
    difference |= (a->mounting_sets ^ b->mounting_sets) >> 1;
    // With different start levels, one subject could mount in a namespace that the other trusts.
    difference |= ((a->flags | b->flags) & BH_CONTAINERS) ? (a->flags ^ b->flags) & BH_START_LEVEL : 0;
    for (int set = 2; set < BH_MAX_SETS; set++) {
        difference |= a->sets[set] ^ b->sets[set];
    }
    return !difference;
}

__global_subprog int has_same_rights(const struct bh_subject *subject, __u64 cgroup) {
    struct bh_subject other = {};
    return subject && cgroup && subject->kind != BH_KIND_BROKEN && identify_cgroup(cgroup, &other) == subject->kind &&
           have_same_rules(subject, &other);
}

// Whether the cgroup has the subject's project and sandboxes, and perhaps further sandboxes.
__global_subprog int is_confined_within(const struct bh_subject *subject, __u64 cgroup) {
    struct bh_subject other = {};
    if (!subject || !cgroup || identify_cgroup(cgroup, &other) == BH_KIND_FREE) {
        return false;
    }
    __u32 difference = subject->project ^ other.project;
    for (int set = 1; set < BH_MAX_SETS; set++) {
        const bool is_sandbox = set <= subject->sandboxes && (set > 1 || !(subject->flags & BH_GRANTS));
        difference |= is_sandbox ? subject->sets[set] ^ other.sets[set] : 0;
    }
    return !difference;
}
