// Keeps bindings in step with cgroups. A cgroup is matched inside its mkdir, before any process
// can join it, so there is no moment in which a matched workload runs unbound.
#pragma once

#include "subject.h"

struct glob {
    const char *path;
    struct bh_glob_key pattern;
    __u32 token, at;           // next in the pattern and in the path
    __u32 star_token, star_at; // where to backtrack to if the last star must take another byte
    __u32 matches;
};

static __always_inline bool accepts(const struct bh_glob *pattern, __u32 token, __u8 byte) {
    if (token < BH_TOKEN_STAR || byte == 0 || byte == '/') {
        return token == byte;
    }
    return token == BH_TOKEN_ANY ||
           (pattern->classes[(token - BH_TOKEN_CLASS) % BH_GLOB_CLASSES][byte / 8] & (1 << (byte % 8)));
}

static long glob_step(__u32 iteration, struct glob *glob) {
    const struct bh_glob *pattern = bpf_map_lookup_elem(&patterns, &glob->pattern);
    if (!pattern) {
        return LOOP_END;
    }
    const __u32 token = pattern->tokens[glob->token++ % BH_GLOB_TOKENS];
    if (token == BH_TOKEN_STAR) {
        glob->star_token = glob->token;
        glob->star_at = glob->at;
        return LOOP_AGAIN;
    }
    if (accepts(pattern, token, byte_at(glob->path, glob->at++))) {
        glob->matches = token == BH_TOKEN_END;
        return glob->matches ? LOOP_END : LOOP_AGAIN;
    }
    if (!glob->star_token || !accepts(pattern, BH_TOKEN_ANY, byte_at(glob->path, glob->star_at))) {
        return LOOP_END;
    }
    glob->token = glob->star_token;
    glob->at = ++glob->star_at;
    return LOOP_AGAIN;
}

struct glob_search {
    const char *path;
    __u32 owners, project, flags;
};

static long try_glob(__u32 index, struct glob_search *search) {
    struct glob glob = {.path = search->path, .pattern = {search->owners, index}};
    if (search->owners == BH_AMENDED_OWNERS && !bpf_map_lookup_elem(&patterns, &glob.pattern)) {
        glob.pattern.owners = first_node_of(BH_AMENDED_OWNERS);
    }
    hide_from_verifier(glob);
    bpf_loop(BH_CGROUP_PATH_SIZE * BH_GLOB_TOKENS, glob_step, &glob, 0);
    const struct bh_glob *pattern = bpf_map_lookup_elem(&patterns, &glob.pattern);
    if (!pattern) {
        return LOOP_END;
    }
    if (glob.matches) {
        search->flags |= pattern->flags;
        if (pattern->project && pattern->project != search->project) {
            search->project = search->project ? BH_CONFLICT : pattern->project;
        }
    }
    return LOOP_AGAIN;
}

// The cgroup's binding, created empty if it had none. Null if the map is full or the cgroup is too deep.
static __always_inline struct bh_binding *binding_for(struct cgroup *cgroup) {
    const __u64 id = READ(cgroup, kn, id);
    const __u32 level = READ(cgroup, level);
    if (level >= BH_MAX_CGROUP_LEVEL) {
        return 0;
    }
    const struct bh_binding none = {};
    __sync_fetch_and_or(&state.bound_levels, 1U << level);
    bpf_map_update_elem(&bindings, &id, &none, BPF_NOEXIST);
    return bpf_map_lookup_elem(&bindings, &id);
}

// Stores the result of the cgroup patterns in the cgroup's binding, or else in `overflowed`. Returns false if both maps
// are full.
static __always_inline bool record_match(struct cgroup *cgroup, __u32 project, __u32 flags) {
    const __u64 id = READ(cgroup, kn, id);
    const struct bh_binding *overflow = bpf_map_lookup_elem(&overflowed, &id);
    project = project ?: overflow ? overflow->matched : 0;
    const bool matches = project || flags;
    struct bh_binding *binding = matches ? binding_for(cgroup) : bpf_map_lookup_elem(&bindings, &id);
    const bool overflows = matches && !binding;
    binding = overflows ? overflow_entry_for(id) : binding;
    if (binding) {
        // A workload stays in its project when the pattern that put it there is taken away.
        binding->matched = project ?: binding->matched;
        binding->flags = (binding->flags & ~(BH_GUARD | BH_EXEMPT | BH_LOGIN)) | flags;
    }
    if (!overflows || is_removed(cgroup)) {
        delete_overflow(id);
    }
    return binding || !matches;
}

static __always_inline bool match_cgroup(struct cgroup *cgroup, const char *path) {
    struct glob_search search = {.path = path, .owners = current_owners()};
    hide_from_verifier(search);
    bpf_loop(BH_MAX_CGROUP_GLOBS, try_glob, &search, 0);
    return record_match(cgroup, search.project, search.flags);
}

// Both tracepoints also fire for cgroup v1, whose ids are unrelated.
static __always_inline bool is_unified(struct cgroup *cgroup) {
    return READ(cgroup, root, hierarchy_id) == 0;
}

SEC("tp_btf/cgroup_mkdir")
int on_cgroup_mkdir(const __u64 *arguments) {
    struct cgroup *cgroup = (struct cgroup *)arguments[0];
    if (!is_unified(cgroup)) {
        return 0;
    }
    const __u64 id = READ(cgroup, kn, id);
    const bool is_recorded = match_cgroup(cgroup, (const char *)arguments[1]);
    if (!is_recorded) {
        add_unrecorded(id);
    }
    if (!is_recorded || bpf_map_lookup_elem(&overflowed, &id)) {
        __sync_fetch_and_add(&state.losses[BH_LOST_BINDING], 1);
    }
    return 0;
}

SEC("tp_btf/cgroup_rmdir")
int on_cgroup_rmdir(const __u64 *arguments) {
    struct cgroup *cgroup = (struct cgroup *)arguments[0];
    const __u64 id = READ(cgroup, kn, id);
    if (is_unified(cgroup)) {
        bpf_map_delete_elem(&bindings, &id);
        delete_overflow(id);
    }
    return 0;
}
