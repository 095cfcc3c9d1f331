#include "loader.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdbool.h>
#include <string.h>

#include "boot_guard.lskel.h"

static int add(int map, const void *key) {
    const char value = 1;
    return skel_map_update_elem(map, key, &value, BPF_ANY) == 0 ? 0 : -errno;
}

// The process ends next, which frees what this leaves.
int load_boot_guard(const struct bh_closed_directory *closed, unsigned closed_count, const __u32 *system_devices,
                    unsigned device_count, const char *pin) {
    struct boot_guard *guard = boot_guard__open();
    int status = guard ? boot_guard__load(guard) : -ENOMEM;
    for (unsigned index = 0; status == 0 && index < closed_count; index++) {
        status = add(guard->maps.closed.map_fd, &closed[index]);
    }
    for (unsigned index = 0; status == 0 && index < device_count; index++) {
        status = add(guard->maps.system_devices.map_fd, &system_devices[index]);
    }
    if (status != 0) {
        return status;
    }
    const int link = skel_raw_tracepoint_open(NULL, guard->progs.guard_at_boot.prog_fd);
    union bpf_attr attributes = {.test = {}};
    attributes.pathname = (__u64)pin;
    attributes.bpf_fd = link;
    return link >= 0 && skel_sys_bpf(BPF_OBJ_PIN, &attributes, sizeof(attributes.test)) == 0 ? 0 : -errno;
}
