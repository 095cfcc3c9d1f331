// Finds the project that owns a path, and each rule set's nearest rule.
#pragma once

#include "request.h"
#include "walk.h"

// A subject's rule sets are its project's, and then one for each sandbox. A job's or a pod's grants take the first
// sandbox's slot, and count as part of the project's set.
enum { PROJECT_SET = 0, GRANTS_SET = 1 };

static __always_inline bool has_rule_set(const struct bh_subject *subject, __u32 set) {
    return subject->sets[set] && !(set == GRANTS_SET && (subject->flags & BH_GRANTS));
}

// Volatile, or the verifier would go through the rules once for each combination.
static __always_inline bool checks_set(const struct request *request, __u32 set) {
    return (*(const volatile __u8 *)&request->checked_sets >> set & 1) && request->subject.sets[set];
}

// Includes the grants' slot. Unrolled, the loop takes more stack than Linux 6.1 has left.
#define FOR_EACH_CHECKED_SET(set, request) \
    _Pragma("nounroll") for (__u32 set = 0; (set) < BH_MAX_SETS; (set)++) if (checks_set(request, set))

struct rule {
    struct match match; // its `value` is the rule's number
    __u8 set;           // as in bh_event; 0 if there is no rule
};

// The match's `value` is a project's id, BH_UNCLAIMED, or 0 for no project.
static __always_inline struct match owner_of(const struct mount_path *path, const struct bh_subject *subject) {
    return tree_lookup(subject->owners, path);
}

static __always_inline bool is_foreign(struct match owner, const struct bh_subject *subject) {
    return owner.value && owner.value != subject->project;
}

// For another project's path, returns BH_SHARED with the shared rights, or 0. A share does not cover its submounts,
// whose owner is found in another filesystem.
static __always_inline __u32 shared_rights(const struct request *request, struct match owner) {
    const struct bh_subject *subject = &request->subject;
    if (!(subject->flags & BH_HAS_SHARES) || (request->flags & IN_LAYER) || (request->need & BH_CONNECT)) {
        return 0;
    }
    const struct match share = tree_lookup(subject->sets[PROJECT_SET], &request->path);
    if (!(share.rights & BH_SHARED) || share.error || share.mounts_crossed != owner.mounts_crossed ||
        share.distance > owner.distance) {
        return 0;
    }
    return (share.rights & BH_READ) || (is_exact(share) && !request->need) ? share.rights : 0;
}

// A path's match in a rule set's tree, and in the grants if they extend that set.
struct matches {
    struct match listed, granted;
};

static __always_inline struct rule rule_of(struct match match, __u32 set) {
    return (struct rule){match, match.has_value && !match.error ? set + 1 : 0};
}

// A project's tree omits its roots, so that projects can use the same tree. The owners tree has the roots' rights.
static __always_inline struct rule rule_of_root(struct match owner) {
    return (struct rule){{.mounts_crossed = owner.mounts_crossed,
                          .distance = owner.distance,
                          .rights = owner.rights,
                          .has_value = owner.rights != 0,
                          .branch_distance = FAR_FROM_BRANCH},
                         PROJECT_SET + 1};
}

static __always_inline struct rule rule_of_grant(struct match match) {
    struct rule grant = rule_of(match, GRANTS_SET);
    if ((grant.match.rights & BH_THIS_FILESYSTEM) && grant.match.mounts_crossed) {
        grant.match.has_value = false;
        grant.match.rights = grant.set = 0;
    }
    return grant;
}

static __always_inline __u64 distance_of(struct rule rule) {
    const __u64 yields = rule.match.rights & BH_WHERE_UNDECLARED;
    return rule.match.has_value ? yields << 32 | (__u32)rule.match.mounts_crossed << 16 | rule.match.distance : ~0ULL;
}

// On a tie, the first rule wins. The edge flags, branch distance and error of both trees are merged.
static __always_inline struct rule nearer_rule(struct rule first, struct rule second) {
    struct rule rule = first.match.has_value && distance_of(first) <= distance_of(second) ? first : second;
    rule.match.edge_flags = first.match.edge_flags | second.match.edge_flags;
    rule.match.branch_distance = min_u32(first.match.branch_distance, second.match.branch_distance);
    rule.match.error = first.match.error ?: second.match.error;
    return rule;
}

__global_subprog int is_on_private_tmpfs(__u64 file) {
    struct dentry *dentry = (struct dentry *)file;
    const __u32 device = READ(dentry, d_sb, s_dev);
    const __u64 *serial = bpf_map_lookup_elem(&filesystems, &device);
    return serial && (*serial & BH_PRIVATE_FILESYSTEM);
}

static __always_inline void find_matches(const struct request *request, __u64 set, struct matches *matches) {
    const struct bh_subject *subject = &request->subject;
    matches->granted = (struct match){.branch_distance = FAR_FROM_BRANCH};
    search_tree(subject->sets[set], &request->path, &matches->listed);
    if (set == PROJECT_SET && (subject->flags & BH_GRANTS) && checks_set(request, GRANTS_SET)) {
        search_tree(subject->sets[GRANTS_SET], &request->path, &matches->granted);
    }
}

static __always_inline struct rule nearest_rule(__u32 set, const struct matches *matches, struct match owner) {
    struct rule listed = rule_of(matches->listed, set);
    if (set != PROJECT_SET) {
        return listed;
    }
    if (owner.rights && listed.match.protected_on > owner.mounts_crossed) { // the root's rule has ended the search
        listed.match.edge_flags &= ~BH_EDGE_PROTECTED;
    }
    return nearer_rule(nearer_rule(rule_of_root(owner), rule_of_grant(matches->granted)), listed);
}

// A set with the `containers` preset gives every right in a filesystem that the workload has made.
static __always_inline struct rule with_own_fs_rights(const struct request *request, __u32 set, struct rule rule) {
    if ((request->flags & IN_OWN_FILESYSTEM) && !rule.match.has_value && (request->subject.mounting_sets >> set & 1)) {
        rule.match.has_value = true;
        rule.match.rights = EVERY_RIGHT;
        rule.match.distance = 1;
    }
    return rule;
}

// Why the rule does not cover `need`, or BH_ALLOWED.
static __always_inline enum bh_reason missing_reason(struct rule rule, __u32 need) {
    if (rule.match.error) {
        return rule.match.error;
    }
    return rule.match.has_value ? bh_missing_reason(rule.match.rights & BH_RIGHTS, need) : BH_UNDECLARED;
}

static __always_inline struct path_info path_info_of_owner(struct match owner) {
    return (struct path_info){
        .owner = owner.value, .edge_flags = owner.edge_flags, .has_roots_inside = is_branch(owner)};
}

static __always_inline struct path_info path_info_with_rule(struct path_info info, __u32 set, struct rule rule) {
    info.missing_rights |= (~rule.match.rights & EVERY_RIGHT) << (set * RIGHTS_BITS);
    info.edge_flags |= rule.match.edge_flags;
    info.own_terminals_only |= (rule.match.rights & BH_OWN_TERMINALS) != 0;
    info.is_listed |= is_exact(rule.match);
    info.is_unlisted |= !is_exact(rule.match);
    info.has_rules_inside |= is_branch(rule.match);
    return info;
}
