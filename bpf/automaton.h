// Runs the automaton of one directory's patterns over the names above an object. shared.h has its form.
#pragma once

#include "walk.h"

// What to read, and then what matched.
struct reading {
    __u32 tree;
    __u16 directory, state;
    __u16 names;  // beneath the directory
    __u16 starts; // of those, how many may be the last component of a match
    __u32 rule;   // of exceptions: how many names beneath the directory the outermost match lies, or 0
    __u16 skips;  // the first names, which an exception covers. With any, `state` starts as 0
    __u8 mounts_crossed;
    __u8 rights; // that the matches leave
};

struct reader {
    struct bh_step_key key;
    struct mount_path at;
    const unsigned char *next; // null before a name's first byte
    struct reading reading;
};

static __always_inline const struct bh_edge *step_edge(struct bh_step_key *key, __u16 symbol) {
    key->symbol = symbol;
    return edge_at((struct bh_edge_key *)key);
}

static __always_inline long end_name(struct reader *reader) {
    struct reading *reading = &reader->reading;
    const struct bh_edge *match = step_edge(&reader->key, BH_MATCH);
    if (match && match->rights == BH_RIGHTS) {
        reading->rule = match->value == BH_SNAPSHOT_NAME ? 0 : reading->names + match->value - BH_ONE_COMPONENT;
    } else if (match && (reading->rights & ~match->rights)) {
        reading->rights &= match->rights;
        reading->rule = match->value;
    }
    reading->starts -= reading->starts != 0;
    reading->skips -= reading->skips != 0;
    const struct bh_edge *step = step_edge(&reader->key, reading->starts ? BH_NEXT_NAME : BH_LAST_NAMES);
    reader->key.state = step && !reading->skips ? step->value : 0;
    reading->names = step && reading->rights ? reading->names - 1 : 0;
    struct dentry *dentry = reader->at.dentry;
    reader->at.dentry = READ(dentry, d_parent);
    reader->next = 0;
    return reading->names ? LOOP_AGAIN : LOOP_END;
}

static long read_byte(__u32 turn, struct reader *reader) {
    struct dentry *dentry = reader->at.dentry;
    struct mount *mount = reader->at.mount;
    if (!reader->next && reader->reading.mounts_crossed && dentry == READ(mount, mnt.mnt_root)) {
        reader->at.dentry = READ(mount, mnt_mountpoint);
        reader->at.mount = READ(mount, mnt_parent);
        reader->reading.mounts_crossed--;
        return LOOP_AGAIN;
    }
    const unsigned char *next = reader->next ?: READ(dentry, d_name.name);
    reader->next = next + 1;
    const __u8 byte = byte_at((const char *)next, 0);
    if (!byte || !reader->key.state) {
        return end_name(reader);
    }
    const struct bh_edge *step = step_edge(&reader->key, byte) ?: step_edge(&reader->key, BH_OTHER_BYTE);
    reader->key.state = step ? step->value : 0;
    return LOOP_AGAIN;
}

__global_subprog int read_names(const struct mount_path *object, struct reading *reading) {
    if (!object || !reading) {
        return 0;
    }
    struct reader reader = {
        .key = {.tree = reading->tree, .directory = reading->directory, .state = reading->state},
        .at = *object,
        .reading = *reading,
    };
    hide_from_verifier(reader);
    bpf_loop(BH_MAX_DEPTH * (BH_NAME_SIZE + 1), read_byte, &reader, 0);
    reading->rule = reader.reading.rule;
    reading->rights = reader.reading.names ? 0 : reader.reading.rights; // in doubt, none
    return 0;
}

enum { NO_SUCH_DIRECTORY = -1, OWN_PATTERNS = 1 << 16 };

// Puts the tree that has only the directory into `node`. Returns the value of its BH_DIRECTORY edge, with OWN_PATTERNS
// if that says so, or NO_SUCH_DIRECTORY past the last.
__global_subprog int open_directory(__u32 tree, __u32 directory, __u32 *node) {
    struct bh_step_key key = {.tree = tree, .directory = directory};
    const struct bh_edge *edge = step_edge(&key, BH_DIRECTORY);
    if (!edge || !node) {
        return NO_SUCH_DIRECTORY;
    }
    *node = edge->node;
    return (int)edge->value | (edge->rights ? OWN_PATTERNS : 0);
}
