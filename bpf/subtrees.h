// Most directories lie in a subtree where no rule or root has a name, and so have the answer of its top. This keeps
// answers by that top, so that a directory that cache.h has not met costs a climb and no walk.
//
// An entry rests on the way from its top up to the namespace's root, and holds a digest of it. So no move or mount
// outdates it but one on that way, and the digest is compared only after one that would outdate an entry of cache.h.
// Beneath the top nothing is assumed, since each use climbs there anew.
#pragma once

#include "answers.h"

enum { LONGEST_WAY = 128 }; // names and mounts. Deeper directories take the walk

struct way {
    struct place at;
    __u64 base;      // of as_number()
    __u64 digest;    // with a seed that workloads cannot know
    __u64 class_bit; // 0 once the top is reached
};

static __always_inline void take_in(struct way *way, __u64 word) {
    const __u64 mixed = (way->digest ^ word) * 0x9e3779b97f4a7c15ULL;
    way->digest = mixed ^ mixed >> 32;
}

// Every trail of walk.h lies on it: it goes to the top of each filesystem, and on from the mount point.
static long step_along(__u32 turn, struct way *way) {
    struct dentry *dentry = way->at.dentry;
    take_in(way, (__u64)dentry);
    take_in(way, *changes_at((__u64)dentry - way->base));
    way->at.dentry = watched_parent(dentry, way->class_bit);
    if (way->at.dentry != dentry) {
        return LOOP_AGAIN;
    }
    struct mount *mount = way->at.mount;
    if (mount) {
        take_in(way, (__u64)mount);
        take_in(way, (__u64)PEEK(mount, mnt.mnt_root));
        way->at = (struct place){PEEK(mount, mnt_mountpoint), PEEK(mount, mnt_parent)};
    }
    if (way->at.mount != mount) {
        return LOOP_AGAIN;
    }
    way->class_bit = 0;
    return LOOP_END;
}

// 0 if the way is too long. The cgroup's class watches it from now on.
GLOBAL __u64 digest_of_way(__u64 directory, __u64 mount, __u64 base, __u64 cgroup) {
    struct way way = {{(struct dentry *)directory, (struct mount *)mount}, base, instance, 1ULL << class_of(cgroup)};
    FORGET(way);
    bpf_loop(LONGEST_WAY, step_along, &way, 0);
    return way.class_bit ? 0 : way.digest;
}

struct ascent {
    struct dentry *dentry, *mount_root;
    __u64 mount, cgroup, epoch, class_bit;
};

static __always_inline struct ascent ascent_from(struct place place, const volatile struct cached *key) {
    struct dentry *mount_root = place.mount ? PEEK(place.mount, mnt.mnt_root) : 0;
    return (struct ascent){place.dentry, mount_root,    (__u64)place.mount,
                           key->cgroup,  rules_epoch(), 1ULL << class_of(key->cgroup)};
}

static __always_inline volatile struct cached *entry_at(const struct ascent *ascent) {
    const __u32 index = slot_of((__u64)ascent->dentry, ascent->mount, ascent->cgroup, BH_SUBTREE_ORDER);
    volatile struct cached_pair *pair = bpf_map_lookup_elem(&subtrees, &index);
    return pair ? entry_in(pair, (__u64)ascent->dentry, ascent->mount, ascent->cgroup) : 0;
}

static __always_inline bool is_current(const volatile struct cached *entry, const struct ascent *ascent) {
    return entry && is_about(entry, (__u64)ascent->dentry, ascent->mount, ascent->cgroup) &&
           entry->epoch == ascent->epoch;
}

static long ascend(__u32 turn, struct ascent *ascent) {
    struct dentry *dentry = ascent->dentry;
    if (dentry == ascent->mount_root) {
        return LOOP_END;
    }
    ascent->dentry = watched_parent(dentry, ascent->class_bit);
    return ascent->dentry == dentry ? LOOP_END : LOOP_AGAIN;
}

static long ascend_to_entry(__u32 turn, struct ascent *ascent) {
    return is_current(entry_at(ascent), ascent) ? LOOP_END : ascend(turn, ascent);
}

static __always_inline __u64 base_of(struct place place, const volatile struct cached *key) {
    return (__u64)place.dentry - key->directory;
}

// `changes` is its top's, as it was before the digest was taken.
static __always_inline void stamp(volatile struct cached *entry, const struct cached *key, __u32 changes) {
    entry->space = key->space;
    entry->space_event = key->space_event;
    entry->checked_at = key->epoch;
    entry->changes = changes;
}

// The answer for the directory at `place`, or 0. `key` is its entry in cache.h. Turns the vfsmount into its mount.
GLOBAL int recall_subtree(struct place *place, struct cached *key) {
    if (!place || !key) {
        return 0;
    }
    __sync_lock_test_and_set(&key->way, 0); // a barrier: on arm64 the reads below could overtake those of the key
    place->mount = place->mount ? CONTAINER_OF(place->mount, struct mount, mnt) : 0;
    struct ascent ascent = ascent_from(*place, key);
    FORGET(ascent);
    bpf_loop(NEAREST_FORK, ascend_to_entry, &ascent, 0);
    volatile struct cached *entry = entry_at(&ascent);
    if (!entry) {
        return 0;
    }
    __u64 sequence = entry->sequence & ~1ULL;
    const __u32 answer = entry->answer;
    if (!is_current(entry, &ascent) || entry->sequence != sequence) {
        return 0;
    }
    const __u32 changes = *changes_at((__u64)ascent.dentry - base_of(*place, key));
    const bool is_recent = entry->space == key->space && entry->space_event == key->space_event &&
                           entry->checked_at == key->epoch && entry->changes == changes;
    if (!is_recent) {
        const bool is_same =
            entry->space == key->space &&
            entry->way == digest_of_way((__u64)ascent.dentry, ascent.mount, base_of(*place, key), key->cgroup);
        if (!begin_writing(entry, sequence)) {
            return 0;
        }
        entry->directory = is_same ? entry->directory : 0; // or it would hide the entries above it
        stamp(entry, key, changes);
        end_writing(entry, is_same ? answer : 0);
        sequence += is_same ? 2 : 0;
    }
    const bool holds = ascent.dentry == place->dentry || (answer & CACHED_INHERITED);
    return holds && entry->sequence == sequence ? (int)(answer & ~CACHED_INHERITED) : 0;
}

// Call it before the survey that keep_subtree() is to keep.
GLOBAL int note_way(const struct place *place, struct cached *key) {
    if (place && key) {
        key->way = digest_of_way((__u64)place->dentry, (__u64)place->mount, base_of(*place, key), key->cgroup);
    }
    return 0;
}

// Keeps the answer of the survey in `call`, unless the way or the rules have changed since that began. An origin's
// way is not the directory's, so an answer that rests on one is not kept.
GLOBAL int keep_subtree(const struct call *call, const struct cached *key, __u32 answer) {
    if (!call || !key || !answer || !key->way || (call->flags & RELOCATED)) {
        return 0;
    }
    const struct standing standing = call->verdict.standing;
    const bool is_inherited =
        !standing.has_roots_inside && !standing.has_rules_inside && call->verdict.fork != NEAREST_FORK;
    struct ascent ascent = ascent_from(call->place, key);
    FORGET(ascent);
    bpf_loop(is_inherited ? NEAREST_FORK - 1 - call->verdict.fork : 0, ascend, &ascent, 0);
    const __u64 base = base_of(call->place, key);
    const __u32 changes = *changes_at((__u64)ascent.dentry - base);
    const __u64 way = digest_of_way((__u64)ascent.dentry, ascent.mount, base, key->cgroup);
    volatile struct cached *entry = entry_at(&ascent);
    if (entry && way && (__u32)ascent.epoch == key->rules &&
        digest_of_way((__u64)call->place.dentry, ascent.mount, base, key->cgroup) == key->way &&
        begin_writing(entry, entry->sequence & ~1ULL)) {
        entry->directory = (__u64)ascent.dentry;
        entry->mount = ascent.mount;
        entry->cgroup = ascent.cgroup;
        entry->epoch = ascent.epoch;
        entry->way = way;
        stamp(entry, key, changes);
        end_writing(entry, answer | (is_inherited ? CACHED_INHERITED : 0));
    }
    return 0;
}
