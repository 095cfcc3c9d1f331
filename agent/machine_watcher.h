// Follows what the machine's own configuration says: its name servers, its /dev/shm, its PAM stacks and its Slurm
// cluster. Slurm's files may lie on storage that hangs, and its hosts' names may not resolve, so each has a thread.
#pragma once

#include "agent/maps/maps.h"
#include "agent/workloads/tickets.h"
#include "plugins/slurm/configuration.h"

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
    using Time = std::chrono::steady_clock::time_point;

    struct Slurm {
        slurm::Cluster cluster;
        std::string ticket_secret;
    };

    static Result<Slurm> read_slurm(const std::string &state_directory);
    void start_reading();
    void take_results(Time deadline);
    void write_facts();

    maps::Machine &kernel_;
    Tickets &tickets_;
    std::string state_directory_;
    Time last_start_, slurm_start_;

    std::set<SocketAddress> name_servers_;
    Result<uint32_t> shm_device_;
    std::vector<std::string> unguarded_services_; // of PAM

    std::future<Result<Slurm>> next_slurm_;
    Result<slurm::Cluster> cluster_ = fail("it has not been read yet");
    std::future<std::pair<std::set<SocketAddress>, bool>> next_servers_;
    std::set<SocketAddress> slurm_servers_;
    bool has_all_servers_ = false;

    std::optional<bool> guards_logins_; // none until the state directory says so
    std::string kernel_error_, logins_error_;
};

} // namespace bulkhead::daemon
