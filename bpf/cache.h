// Caches what the decision allows in a directory, so that most calls need no walk.
//
// The cache only ever allows: whatever it does not, the decision judges in full. An entry's key names all
// that the answer rests on, so nothing has to find and remove entries:
//   the rules and bindings   `epoch`, with the generation in it
//   the directory's names    `epoch` again, which grows when a directory moves that the cgroup's class watches
//   the dentry's address     `changes`, which grows when the address is used for a new directory
//   the mounts above it      the mount namespace, and its count of changes
// Such a move outdates all of the class's entries. subtrees.h then makes each again cheaply.
#pragma once

#include "subtrees.h"

static __always_inline __u32 work_out(struct call *call, struct cached *key) {
    __u32 answer = recall_subtree(&call->place, key);
    if (!answer) {
        const struct place place = call->place;
        *call = (struct call){.place = {place.dentry, place.mount}};
        note_way(&call->place, key);
        answer = survey(call);
        keep_subtree(call, key, answer);
        if (!key->way || (call->flags & RELOCATED)) { // it rests on directories that are not watched
            key->counter = ALL_MOVES;
            key->epoch = key->epoch_of_all;
        }
    }
    return answer;
}

// What a hook knows of its caller. `call` is scratch space.
struct asker {
    __u64 cgroup;
    struct call *call;
};

static __always_inline bool is_directory(const struct inode *inode) {
    return inode && (inode->i_mode & S_IFMT) == S_IFDIR;
}

static __always_inline __u64 epoch_for(const volatile struct cached *entry) {
    __u64 counter = entry->counter;
    barrier_var(counter);
    return rules_epoch() + (counter <= ALL_MOVES ? *(volatile __u64 *)&moves[counter] : 0);
}

// Takes pointers that the verifier knows the types of. `mount` is null in hooks that get none.
static __always_inline __u32 recall(struct asker asker, struct dentry *directory, struct vfsmount *mount) {
    if (!can_cache) {
        return 0;
    }
    asker.call->place = (struct place){directory, (struct mount *)mount}; // now, which spares the stack a copy
    const __u64 directory_number = as_number(directory);
    const __u64 mount_number = mount ? as_number(mount) : 0;
    const __u32 index = slot_of(directory_number, mount_number, asker.cgroup, BH_CACHE_ORDER);
    volatile struct cached_pair *pair = bpf_map_lookup_elem(&cache, &index);
    if (!pair) {
        return 0;
    }
    const struct mnt_namespace *space = bpf_get_current_task_btf()->nsproxy->mnt_ns;
    const __u32 *changes = changes_at(directory_number);
    volatile struct cached *entry = entry_in(pair, directory_number, mount_number, asker.cgroup);
    const __u64 sequence = entry->sequence & ~1ULL;
    if (is_about(entry, directory_number, mount_number, asker.cgroup) && entry->epoch == epoch_for(entry) &&
        entry->changes == *changes && entry->space == id_of_namespace(space) && entry->space_event == space->event) {
        const __u32 answer = entry->answer;
        return entry->sequence == sequence ? answer : 0;
    }
    if (!is_directory(asker.call->place.dentry->d_inode) || !begin_writing(entry, sequence)) {
        return 0;
    }
    // The key is read before the walk, so a change during the walk outdates the entry.
    entry->directory = directory_number;
    entry->mount = mount_number;
    entry->cgroup = asker.cgroup;
    entry->rules = rules_epoch();
    entry->counter = ALL_MOVES;
    entry->epoch_of_all = epoch_for(entry);
    entry->counter = class_of(asker.cgroup);
    entry->epoch = epoch_for(entry);
    entry->changes = *changes;
    entry->space = id_of_namespace(space);
    entry->space_event = space->event;
    const __u32 answer = work_out(asker.call, (struct cached *)entry);
    end_writing(entry, answer);
    return answer;
}

// Whether the answer for an object's directory has all of `wanted`.
static __always_inline bool recalls_for(struct asker asker, struct dentry *object, struct vfsmount *mount,
                                        __u32 wanted) {
    struct dentry *directory = object->d_parent;
    return directory != object && (!mount || object != mount->mnt_root) &&
           (recall(asker, directory, mount) & wanted) == wanted;
}

static __always_inline bool recalls_for_path(struct asker asker, const struct path *path, __u32 wanted) {
    return recalls_for(asker, path->dentry, path->mnt, wanted);
}

SEC("lsm/d_instantiate")
int on_d_instantiate(const __u64 *arguments) {
    const struct inode *inode = (struct inode *)arguments[1];
    if (is_directory(inode)) {
        __sync_fetch_and_add(changes_at(as_number((void *)arguments[0])), 1);
    }
    return 0;
}

// The name that a directory moves to is mostly a new dentry, whose slot would only be shared by chance.
static __always_inline __u64 take_watchers(struct dentry *dentry) {
    return is_directory(dentry->d_inode) ? __sync_lock_test_and_set(watchers_of(as_address(dentry)), 0) : 0;
}

static long count_move(__u32 class, const __u64 *classes) {
    const __u64 rest = *classes >> class;
    if (rest & 1) {
        __sync_fetch_and_add(&moves[class % ALL_MOVES], 1);
    }
    return rest > 1 ? LOOP_AGAIN : LOOP_END;
}

// Renames pass through here, one at a time, and so does what a network filesystem finds renamed on its server.
SEC("fexit/__d_move")
int after_d_move(const __u64 *arguments) {
    if (is_directory(((struct dentry *)arguments[0])->d_inode) ||
        is_directory(((struct dentry *)arguments[1])->d_inode)) {
        __sync_fetch_and_add(changes_at(as_number((void *)arguments[0])), 1);
        __sync_fetch_and_add(changes_at(as_number((void *)arguments[1])), 1);
        // Last, or an entry could be made again from an outdated subtree. Each exchange is a barrier. The classes that
        // it takes out lose all their entries, and watch again as they make new ones.
        __u64 classes = take_watchers((struct dentry *)arguments[0]) | take_watchers((struct dentry *)arguments[1]);
        FORGET(classes);
        bpf_loop(ALL_MOVES, count_move, &classes, 0);
        __sync_fetch_and_add(&moves[ALL_MOVES], 1);
    }
    return 0;
}
