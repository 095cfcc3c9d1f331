// The calls that may block for ever, such as opening a FIFO or connect(2). Meanwhile the task sleeps through all but
// fatal signals, so the supervisor polls for pending signals, and interrupts the call as the kernel would.
#pragma once

#include "base/fd.h"

#include <list>
#include <mutex>

namespace bulkhead::sandbox::supervisor {

class BlockingCalls {
  public:
    BlockingCalls();

    // Returns as a system call does.
    long perform(uint64_t call, pid_t task, const std::function<long()> &system_call);

    // Interrupts the calls until the workload's last process has ended.
    void watch(int listener);
    [[nodiscard]] int descriptor() const { return wake_up_.get(); }

  private:
    struct Wait {
        uint64_t call;
        pid_t task, performer;
        int polls_with_signal = 0; // consecutive
        int error = 0;
    };

    static int error_for(Wait &wait, int listener);

    std::mutex mutex_;
    std::list<Wait> waits_;
    os::Fd wake_up_;
};

} // namespace bulkhead::sandbox::supervisor
