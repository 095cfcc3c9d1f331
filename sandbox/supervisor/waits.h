// The calls that may wait for ever, as the opening of a FIFO or a connect(2) does. The task sleeps through all but
// fatal signals meanwhile, so the supervisor looks for those, and gives the call up as the kernel would.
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
        int polls_with_signal = 0; // in a row, at which its process had a signal
        int error = 0;
    };

    static int error_for(Wait &wait, int listener);

    std::mutex mutex_;
    std::list<Wait> waits_;
    os::Fd wake_up_;
};

} // namespace bulkhead::sandbox::supervisor
