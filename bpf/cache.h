// Remembers what the decision allows in a directory, so that most calls need no walk.
//
// A memo only ever allows: whatever it does not, the decision judges in full. Its key names all
// that the answer rests on, so nothing has to find and remove memos:
//   the rules and bindings   `epoch`, with the generation in it
//   the directory's names    `epoch` again, which grows when any directory moves
//   the dentry's address     `birth`, which grows when the address is used for a new directory
//   the mounts above it      the mount namespace, and its count of changes
#pragma once

#include "decide.h"

// The low bits of an answer are the bh_right of each name in the directory, devices apart.
enum memo_answer {
    MEMO_PASSABLE = 1 << 4, // the directory is no other project's
    MEMO_VISIBLE = 1 << 5,  // nor is any name in it
    MEMO_OWNED = 1 << 6,
    MEMO_SET_SHIFT = 8, // then four bits of rights for each set: equal answers gain nothing by a move
};

// The verifier allows no arithmetic on a pointer, but the distance of two is a number.
static __always_inline __u64 as_number(const void *pointer) {
    const void *base = &memo_epoch;
    asm("%0 -= %1" : "+r"(pointer) : "r"(base));
    return (__u64)pointer;
}

static __always_inline __u32 hashed(__u64 number, int order) {
    return (__u32)(number * 0x9e3779b97f4a7c15ULL >> (64 - order));
}

// Turns the vfsmount in `place` into its mount. Another namespace's mounts change unseen.
GLOBAL int can_survey(struct place *place) {
    if (!place) {
        return false;
    }
    struct dentry *directory = place->dentry;
    struct mount *mount = place->mount = place->mount ? CONTAINER_OF(place->mount, struct mount, mnt) : 0;
    return (READ(directory, d_inode, i_mode) & S_IFMT) == S_IFDIR &&
           (!mount || READ(mount, mnt_ns) == READ(current_task(), nsproxy, mnt_ns));
}

// What the task may do in the directory at `call->place`.
GLOBAL int survey(struct call *call) {
    if (!call || !can_survey(&call->place) || !identify(0, &call->subject) || (call->subject.flags & BH_BROKEN) ||
        consult(call, BH_MAX_SETS)) {
        return 0;
    }
    struct standing *standing = &call->standing;
    __u32 answer = MEMO_PASSABLE | ((standing->flags & FORK) ? 0 : MEMO_VISIBLE) | (standing->owner ? MEMO_OWNED : 0);
    __u32 rights = holds_controls(call->place.dentry) ? BH_READ | BH_EXECUTE : BH_READ | BH_WRITE | BH_EXECUTE;
#pragma nounroll // unrolled, it takes more stack than Linux 6.1 has left
    for (int turn = 0; turn < BH_MAX_SETS; turn++) {
        if (consult(call, slot_in_turn(call, turn)) && !(slot_in_turn(call, turn) == 0 && waive_project(call))) {
            return (int)answer;
        }
    }
#pragma nounroll
    for (int slot = 0; slot < BH_MAX_SETS; slot++) {
        rights &= call->subject.sets[slot] ? standing->rights[slot] : ~0U;
        answer |= (standing->rights[slot] & 15U) << (MEMO_SET_SHIFT + 4 * slot);
    }
    return (int)(answer | ((standing->flags & (FORK | AGENTS | SECRET)) ? 0 : rights));
}

// Both parts only grow, so their sum is never the same twice.
static __always_inline __u64 current_epoch(void) {
    return memo_epoch + current_owners;
}

// What a hook knows of its caller. `call` is scratch space.
struct asker {
    __u64 cgroup;
    struct call *call;
};

static __always_inline bool is_about(const volatile struct memo *memo, __u64 directory, __u64 mount, __u64 cgroup) {
    return memo->directory == directory && memo->mount == mount && memo->cgroup == cgroup;
}

// Takes pointers that the verifier knows the types of. `mount` is null in hooks that get none.
static __always_inline __u32 recall(struct asker asker, struct dentry *directory, struct vfsmount *mount) {
    if (!can_remember) {
        return 0;
    }
    const __u64 directory_number = as_number(directory);
    const __u64 mount_number = mount ? as_number(mount) : 0;
    const __u32 index = hashed(directory_number ^ asker.cgroup << 40 ^ mount_number >> 3, BH_MEMO_ORDER);
    volatile struct memo_pair *pair = bpf_map_lookup_elem(&memos, &index);
    if (!pair) {
        return 0;
    }
    const struct mnt_namespace *space = bpf_get_current_task_btf()->nsproxy->mnt_ns;
    const __u32 *birth = &births[hashed(directory_number, BH_BIRTH_ORDER)];
    volatile struct memo *memo = &pair->first;
    // Where neither is about the directory, they are overwritten in turn.
    if (!is_about(memo, directory_number, mount_number, asker.cgroup) &&
        (is_about(&pair->second, directory_number, mount_number, asker.cgroup) ||
         ((memo->sequence ^ pair->second.sequence) & 2))) {
        memo = &pair->second;
    }
    // The map is this CPU's, so only a task that preempts this one can be in the way.
    const __u64 sequence = memo->sequence & ~1ULL;
    if (is_about(memo, directory_number, mount_number, asker.cgroup) && memo->epoch == current_epoch() &&
        memo->birth == *birth && memo->space == space->seq && memo->space_event == space->event) {
        const __u32 answer = memo->answer;
        return memo->sequence == sequence ? answer : 0;
    }
    if (__sync_val_compare_and_swap(&memo->sequence, sequence, sequence + 1) != sequence) {
        return 0;
    }
    // The key is read before the walk, so a change during the walk outdates the memo.
    memo->directory = directory_number;
    memo->mount = mount_number;
    memo->cgroup = asker.cgroup;
    memo->epoch = current_epoch();
    memo->birth = *birth;
    memo->space = space->seq;
    memo->space_event = space->event;
    *asker.call = (struct call){.place = {directory, (struct mount *)mount}};
    const __u32 answer = survey(asker.call);
    memo->answer = answer;
    memo->sequence++;
    return answer;
}

// Whether the memo of an object's directory has all of `wanted`.
static __always_inline bool recalls_for(struct asker asker, struct dentry *object, struct vfsmount *mount,
                                        __u32 wanted) {
    struct dentry *directory = object->d_parent;
    return directory != object && (!mount || object != mount->mnt_root) &&
           (recall(asker, directory, mount) & wanted) == wanted;
}

static __always_inline bool recalls_for_path(struct asker asker, const struct path *path, __u32 wanted) {
    return recalls_for(asker, path->dentry, path->mnt, wanted);
}

static __always_inline bool is_directory(const struct inode *inode) {
    return inode && (inode->i_mode & S_IFMT) == S_IFDIR;
}

SEC("lsm/d_instantiate")
int on_d_instantiate(const __u64 *arguments) {
    const struct inode *inode = (struct inode *)arguments[1];
    if (is_directory(inode)) {
        __sync_fetch_and_add(&births[hashed(as_number((void *)arguments[0]), BH_BIRTH_ORDER)], 1);
    }
    return 0;
}

// Renames pass through here, and so does what a network filesystem finds renamed on its server.
SEC("fexit/__d_move")
int after_d_move(const __u64 *arguments) {
    if (is_directory(((struct dentry *)arguments[0])->d_inode) ||
        is_directory(((struct dentry *)arguments[1])->d_inode)) {
        __sync_fetch_and_add(&memo_epoch, 1);
    }
    return 0;
}
