// One object for every kernel. The agent leaves out the programs whose hooks a kernel lacks.
#include "hooks_conceal.h"
#include "hooks_contents.h"
#include "hooks_escape.h"
#include "hooks_inodes.h"
#include "hooks_ioctl.h"
#include "hooks_ipc.h"
#include "hooks_metadata.h"
#include "hooks_mounts.h"
#include "hooks_names.h"
#include "hooks_network.h"
#include "queries.h"

// The kernel loads LSM programs only under a GPL-compatible licence.
char program_licence[] SEC("license") = "GPL";
