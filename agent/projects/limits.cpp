#include "agent/projects/limits.h"

#include "agent/projects/generation.h"
#include "base/text.h"

namespace bulkhead::daemon {
namespace {

// Has the mount table in the kernel's place.
class TableLocator final : public maps::Locator {
  public:
    explicit TableLocator(const std::vector<os::Mount> &table) : mounts_(table) {}

    Result<maps::Location> of_path(const std::string &path) override {
        maps::Location location;
        for (const policy::Trail &trail : mounts_.trails_to(path)) {
            const uint64_t serial = serials_.emplace(trail.device, serials_.size() + 1).first->second;
            if (location.emplace_back(maps::Trail{{serial, 0}, split(trail.path, '/')}).names.size() >
                    BH_MAX_DECLARED_DEPTH ||
                location.size() > BH_MAX_WALK_STEPS / 2 + 1) {
                return fail("{}: it lies beneath more than {} components or {} mounts", inert(path),
                            int{BH_MAX_DECLARED_DEPTH}, BH_MAX_WALK_STEPS / 2);
            }
        }
        return serials_.size() <= BH_MAX_FILESYSTEMS
                   ? Result<maps::Location>(std::move(location))
                   : fail("the rules lie on more than {} filesystems", int{BH_MAX_FILESYSTEMS});
    }

    // A configuration has only paths.
    Result<maps::Location> of_descriptor(int /*peer*/, int /*fd*/,
                                         const std::vector<std::string> & /*beneath*/) override {
        return fail("only the kernel knows a descriptor");
    }
    Result<maps::Location> of_private(int peer, int fd) override { return of_descriptor(peer, fd, {}); }
    [[nodiscard]] std::set<uint64_t> filesystems() const override { return {}; }
    [[nodiscard]] uint64_t last_filesystem() const override { return serials_.size(); }

  private:
    policy::Mounts mounts_;
    std::map<std::string, uint64_t> serials_;
};

} // namespace

Result<std::vector<std::string>> check_limits(const policy::Config &config, const policy::Site &site) {
    std::map<std::string, uint32_t> ids;
    for (const auto &[name, project] : config.projects) {
        ids.emplace(name, ids.size() + 1);
        if (project.views.size() > policy::max_views) {
            return fail("{}: the project has {} views; the limit is {}", project.origin, project.views.size(),
                        policy::max_views);
        }
    }
    TableLocator locator(site.mounts);
    maps::Registry registry;
    const policy::AgentPaths agent{"/etc/bulkhead", "/var/lib/bulkhead", "/run/bulkhead/agent.sock"};
    const maps::Generation generation = TRY(make_generation({locator, config, site, ids, agent, registry}));
    TRY(generation.check_limits());
    if (generation.edge_count() + generation.owners.size() > BH_MAX_EDGES) {
        return std::vector{
            fmt::format("the roots have {} path components, so an agent could start with them, but not reload: that "
                        "holds them twice, in room for {}",
                        generation.owners.size(), int{BH_MAX_EDGES})};
    }
    return std::vector<std::string>();
}

Result<> check_sandbox_limits(const policy::Entries &entries) {
    maps::Patterns patterns;
    for (const auto &[path, rule] : policy::compile_rules(entries)) {
        if (policy::is_pattern(path)) {
            patterns.add({}, path, rule.rights, 0);
        }
    }
    return maps::Tree().add_patterns(patterns);
}

} // namespace bulkhead::daemon
