// Loads the boot guard's program. It is in C, as the skeleton that needs no libbpf is.
#pragma once

#include "bpf/boot_guard.h"

#ifdef __cplusplus
extern "C" {
#endif

// Returns 0, or a negative errno.
int load_boot_guard(const struct bh_closed_directory *closed, unsigned closed_count, const __u32 *system_devices,
                    unsigned device_count, const char *pin);

#ifdef __cplusplus
}
#endif
