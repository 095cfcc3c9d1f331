// The config folder as the gateway follows it. A bad folder leaves the last good one in force.
#pragma once

#include "policy/folder/site.h"

#include <functional>
#include <mutex>

namespace bulkhead::gateway {

struct Snapshot {
    policy::Config config;
    policy::Site site;
};

class LiveConfig {
  public:
    LiveConfig(std::string directory, std::function<void(std::string_view)> notice)
        : directory_(std::move(directory)), notice_(std::move(notice)) {}

    Result<> start();

    // Safe from any thread. What a `project` command or a new directory of a template has changed is seen at once.
    std::shared_ptr<const Snapshot> current();

    // Finds edits in place, once they have looked the same twice: half of a file can allow more than the whole.
    void on_tick();

  private:
    Result<> load();
    void reload();
    [[nodiscard]] std::string names_version() const;

    std::string directory_;
    std::function<void(std::string_view)> notice_;
    std::mutex mutex_;
    std::shared_ptr<const Snapshot> snapshot_ = std::make_shared<Snapshot>();
    std::string names_read_;
    policy::Fingerprint read_, pending_;
};

} // namespace bulkhead::gateway
