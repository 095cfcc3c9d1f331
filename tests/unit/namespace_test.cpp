#include "sandbox/apply/namespace.h"

#include "sandbox/spec/identity.h"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <unistd.h>

namespace bulkhead::sandbox {
namespace {

// Like a launcher that changed user and has no CAP_SYS_ADMIN. Exits with its dumpable flag after the step.
[[noreturn]] void exit_with_dumpable(Result<> (*step)(), int before) {
    const Identity nobody{{{65534, 65534}}, geteuid() == 0};
    const bool is_done = assume_identity(nobody) && drop_privileges() && prctl(PR_SET_DUMPABLE, before) == 0 && step();
    _exit(is_done ? prctl(PR_GET_DUMPABLE) : 99);
}

TEST(NamespaceDeathTest, LeavesTheLauncherAsTraceableAsItWas) {
    for (const auto step : {try_mount_namespace, enter_mount_namespace}) {
        for (const int before : {0, 1}) {
            EXPECT_EXIT(exit_with_dumpable(step, before), testing::ExitedWithCode(before), "");
        }
    }
}

} // namespace
} // namespace bulkhead::sandbox
