#include "gateway/snapshots.h"

#include <poll.h>

namespace bulkhead::gateway {

Snapshots::Snapshots(policy::AgentPaths paths, Notice notice)
    : paths_(std::move(paths)), notice_(std::move(notice)),
      follower_(paths_.config_directory,
                {std::bind_front(&Snapshots::take, this), std::bind_front(&Snapshots::discovered, this)},
                [this](std::string_view line) { is_started_ ? notice_(line) : void(); }) {}

std::vector<std::string> Snapshots::discovered() {
    const std::scoped_lock lock(mutex_);
    return snapshot_.taken->config.discovered;
}

Result<> Snapshots::take(const policy::ConfigFiles &files) {
    policy::Config config = TRY(policy::parse_config(files));
    TRY(config.check_complete());
    policy::Site site = TRY(policy::resolve_site(config));
    auto taken = std::make_shared<const Taken>(Taken{std::move(config), std::move(site), paths_.files()});
    const std::scoped_lock lock(mutex_);
    snapshot_.taken.swap(taken);
    return {};
}

Result<> Snapshots::start() {
    mountinfo_ = TRY(os::open_file("/proc/self/mountinfo", O_RDONLY));
    TRY(follower_.reload());
    is_started_ = true;
    return {};
}

Result<Snapshot> Snapshots::current() {
    static_cast<void>(follower_.reload_if_names_changed()); // it reports for itself
    const std::scoped_lock lock(mutex_);
    if (pollfd changed{mountinfo_.get(), POLLPRI}; poll(&changed, 1, 0) != 0) {
        snapshot_.mounts.reset();
    }
    if (!snapshot_.mounts) {
        snapshot_.mounts = std::make_shared<policy::Mounts>(TRY(os::read_mounts()));
    }
    return snapshot_;
}

} // namespace bulkhead::gateway
