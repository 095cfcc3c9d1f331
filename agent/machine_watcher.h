// Follows what the machine's own configuration says: its name servers, its Slurm cluster, and its PAM stacks. Those
// files and names may hang, so a thread reads them.
#pragma once

#include "agent/maps/maps.h"
#include "agent/workloads/tickets.h"

#include <chrono>
#include <future>

namespace bulkhead::daemon {

class MachineWatcher {
  public:
    MachineWatcher(maps::Machine &kernel, Tickets &tickets, std::string state_directory)
        : kernel_(kernel), tickets_(tickets), state_directory_(std::move(state_directory)) {}

    void on_tick();
    void refresh();      // now, unless that takes more than a moment
    void expect_slurm(); // refreshes if it knows of none

    // Tells the PAM module, through the state directory.
    void set_logins_guarded(bool is_guarded);

    [[nodiscard]] std::vector<std::string> problems() const;

  private:
    struct Found {
        maps::Machine::Facts facts;
        std::string ticket_secret, slurm_error;
        std::vector<std::string> unguarded_services; // of PAM
        bool lacks_an_address = false;
    };

    static Found look(const std::string &state_directory);
    void start_look();
    void take_look(std::chrono::milliseconds timeout);

    maps::Machine &kernel_;
    Tickets &tickets_;
    std::string state_directory_;
    std::future<Found> look_;
    std::chrono::steady_clock::time_point last_look_;
    Found found_;
    std::optional<bool> guards_logins_; // none until the state directory says so
    std::string kernel_error_, logins_error_;
};

} // namespace bulkhead::daemon
