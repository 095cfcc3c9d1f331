// What the decision allows in a whole directory, and the entries in which cache.h and subtrees.h keep that.
#pragma once

#include "decide.h"

// An answer is one word, so that a hook tests it in one step. Its low bits are the bh_right of each name in
// the directory, devices apart.
enum cached_answer {
    CACHED_PASSABLE = 1 << 4, // the directory is no other project's, or is shared
    CACHED_VISIBLE = 1 << 5,  // neither it nor any name in it is another project's
    CACHED_OWNED = 1 << 6,
    CACHED_INHERITED = 1 << 7, // in subtrees.h: it holds for every directory beneath, on this mount
    CACHED_WITHHELD_SHIFT = 8, // then the standing's `withheld`: equal answers gain nothing by a move
};

// The verifier allows no arithmetic on a pointer, but the distance of two is a number.
static __always_inline __u64 as_number(const void *pointer) {
    const void *base = &cache_epoch;
    asm("%0 -= %1" : "+r"(pointer) : "r"(base));
    return (__u64)pointer;
}

static __always_inline __u32 hashed(__u64 number, int order) {
    return (__u32)(number * 0x9e3779b97f4a7c15ULL >> (64 - order));
}

// Grows when a directory gets the dentry of that number, or one that has it moves. Many share a count.
static __always_inline __u32 *changes_at(__u64 number) {
    return &directory_changes[hashed(number, BH_CHANGE_ORDER)];
}

// Cgroups fall into classes. A class watches each directory at or above its entries in cache.h, and a move counts only
// for the classes that watch what moves. So a neighbour's moves outdate nothing, unless a class or a slot is shared.
enum { ALL_MOVES = 1 << BH_CLASS_ORDER };

static __always_inline __u32 class_of(__u64 cgroup) {
    return hashed(cgroup, BH_CLASS_ORDER);
}

static __always_inline __u64 *watchers_of(__u64 address) {
    return &watchers[hashed(address, BH_WATCH_ORDER)];
}

// Has the class watch the directory, and returns its parent. That address depends on the word that was read, so no CPU
// reads the parent first.
static __always_inline struct dentry *watched_parent(struct dentry *directory, __u64 class_bit) {
    __u64 *word = watchers_of((__u64)directory);
    __u64 seen = *(volatile __u64 *)word;
    if (!(seen & class_bit)) {
        seen = __sync_fetch_and_or(word, class_bit);
    }
    __u64 zero = seen;
    barrier_var(zero);
    directory = (struct dentry *)((__u64)directory + (zero ^ seen));
    return PEEK(directory, d_parent);
}

// Both parts only grow, so their sum is never the same twice.
static __always_inline __u64 rules_epoch(void) {
    return *(volatile __u64 *)&cache_epoch + *(volatile __u64 *)&generation;
}

static __always_inline __u32 slot_of(__u64 directory, __u64 mount, __u64 cgroup, int order) {
    return hashed(directory ^ cgroup << 40 ^ mount >> 3, order);
}

static __always_inline bool is_about(const volatile struct cached *entry, __u64 directory, __u64 mount, __u64 cgroup) {
    return entry->directory == directory && entry->mount == mount && entry->cgroup == cgroup;
}

// Where neither is about the directory, they are overwritten in turn.
static __always_inline volatile struct cached *entry_in(volatile struct cached_pair *pair, __u64 directory, __u64 mount,
                                                        __u64 cgroup) {
    const bool is_second =
        !is_about(&pair->first, directory, mount, cgroup) &&
        (is_about(&pair->second, directory, mount, cgroup) || ((pair->first.sequence ^ pair->second.sequence) & 2));
    return is_second ? &pair->second : &pair->first;
}

// The maps are this CPU's, so only a task that preempts this one can be in the way.
static __always_inline bool begin_writing(volatile struct cached *entry, __u64 even_sequence) {
    return __sync_val_compare_and_swap(&entry->sequence, even_sequence, even_sequence + 1) == even_sequence;
}

static __always_inline void end_writing(volatile struct cached *entry, __u32 answer) {
    entry->answer = answer;
    entry->sequence++;
}

// Another namespace's mounts change unseen.
GLOBAL int can_survey(__u64 address) {
    struct mount *mount = (struct mount *)address;
    return !mount || READ(mount, mnt_ns) == space_of(current_task());
}

// The rights that every rule set gives to every name in the directory that was judged last.
GLOBAL int rights_inside(const struct call *call) {
    if (!call || call->verdict.standing.has_roots_inside || call->verdict.standing.has_rules_inside) {
        return 0;
    }
    const struct standing standing = call->verdict.standing;
    __u32 withheld = is_a_control(call->place.dentry, standing) || shows_settings(call) ? BH_WRITE : 0;
    for (int set = 0; set < BH_MAX_SETS; set++) {
        withheld |= standing.withheld >> (set * RIGHTS_BITS);
    }
    return (int)(~withheld & (BH_READ | BH_WRITE | BH_EXECUTE));
}

// The answer for the directory at `call->place`.
static __always_inline __u32 survey(struct call *call) {
    if (!can_survey((__u64)call->place.mount) || !identify(0, &call->subject)) {
        return 0;
    }
    call->need = BH_READ;
    const enum bh_reason reason = judge(call);
    if (reason != BH_ALLOWED && reason != BH_UNDECLARED && reason != BH_DENIED) {
        return 0;
    }
    const struct standing standing = call->verdict.standing;
    const bool is_visible = !standing.has_roots_inside && !is_shared(standing);
    return CACHED_PASSABLE | (is_visible ? CACHED_VISIBLE : 0) | (standing.owner ? CACHED_OWNED : 0) |
           standing.withheld << CACHED_WITHHELD_SHIFT | (reason ? 0 : rights_inside(call));
}
