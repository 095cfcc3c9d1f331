#include "gateway/live_config.h"

#include "base/text.h"

namespace bulkhead::gateway {

std::string LiveConfig::names_version() const {
    std::string version = policy::version_of(directory_ + "/projects");
    for (const std::string &directory : snapshot_->config.discovered) {
        version += policy::version_of(directory);
    }
    return version;
}

Result<> LiveConfig::load() {
    names_read_ = names_version();
    read_ = pending_ = policy::config_fingerprint(directory_, snapshot_->config.discovered);
    policy::Config config = TRY(policy::load_config(directory_));
    if (config.is_incomplete) {
        return fail("a template's directory cannot be listed: {}", joined(config.warnings, "; "));
    }
    policy::Site site = TRY(policy::resolve_site(config));
    snapshot_ = std::make_shared<Snapshot>(Snapshot{std::move(config), std::move(site)});
    return {};
}

Result<> LiveConfig::start() {
    const std::scoped_lock lock(mutex_);
    return load();
}

void LiveConfig::reload() {
    if (const auto loaded = load(); !loaded) {
        notice_("the config folder is not taken: " + loaded.error().message);
    }
}

std::shared_ptr<const Snapshot> LiveConfig::current() {
    const std::scoped_lock lock(mutex_);
    if (names_version() != names_read_) {
        reload();
    }
    return snapshot_;
}

void LiveConfig::on_tick() {
    const policy::Fingerprint seen = policy::config_fingerprint(directory_, current()->config.discovered);
    const std::scoped_lock lock(mutex_);
    if (std::exchange(pending_, seen) == seen && seen != read_) {
        reload();
    }
}

} // namespace bulkhead::gateway
