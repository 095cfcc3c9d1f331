// Remembers the cgroups that match a pattern and cannot be bound, so that they are guarded instead.
//
// It must never be full, so it is a Bloom filter. That errs only by guarding too much: with 10,000 cgroups in it, one
// other in 40,000. Nothing can be taken out, so it has two halves, and the agent refills one and then clears the other.
#pragma once

#include "maps.h"

enum { OVERFLOW_PROBES = 4 };

static __always_inline __u32 overflow_bit(__u64 cgroup_id, __u32 probe) {
    __u64 mixed = (cgroup_id * OVERFLOW_PROBES + probe) * 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15ULL;
    return (mixed >> 32) % (BH_OVERFLOW_WORDS * 64);
}

static __always_inline bool half_holds(const struct bh_overflow *half, __u64 cgroup_id) {
    __u64 all_set = 1;
    for (__u32 probe = 0; probe < OVERFLOW_PROBES; probe++) {
        const __u32 bit = overflow_bit(cgroup_id, probe);
        all_set &= *(const volatile __u64 *)&half->bits[bit / 64] >> (bit % 64);
    }
    return all_set;
}

static __always_inline bool has_any_overflowed(void) {
    return *(volatile __u64 *)&overflow[0].cgroups | *(volatile __u64 *)&overflow[1].cgroups;
}

static __always_inline bool has_overflowed(__u64 cgroup_id) {
    return half_holds(&overflow[0], cgroup_id) || half_holds(&overflow[1], cgroup_id);
}

// A cgroup that is merely exempt is counted, and keeps whatever guard is above it.
static __always_inline void note_overflow(__u64 cgroup_id, bool must_guard) {
    struct bh_overflow *half = &overflow[*(volatile __u32 *)&overflow_half & 1];
    for (__u32 probe = 0; probe < OVERFLOW_PROBES; probe++) {
        const __u32 bit = overflow_bit(cgroup_id, probe);
        __sync_fetch_and_or(&half->bits[bit / 64], (__u64)must_guard << (bit % 64));
    }
    __sync_fetch_and_add(&half->cgroups, 1);
}
