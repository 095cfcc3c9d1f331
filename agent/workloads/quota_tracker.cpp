#include "agent/workloads/quota_tracker.h"

namespace bulkhead::daemon {
namespace {

constexpr size_t piece_size = sizeof(bh_piece::text);

size_t in_whole_pieces(size_t size) {
    return (size + piece_size - 1) / piece_size * piece_size;
}

struct Resource {
    const char *key, *unit;
    size_t own, quota, total, capacity;
};

Result<> check_room(uid_t user, const Resource &resource, size_t more) {
    if (resource.own + more > resource.quota) {
        return fail("user {} would pass the quota of {} {}; it is quotas.{} in agent.yaml", user, resource.quota,
                    resource.unit, resource.key);
    }
    if (resource.total + more > resource.capacity / 2) {
        return fail("all users together would pass {} {}, and the rest is kept for root, jobs and pods; quotas.{} in "
                    "agent.yaml sets each one's share",
                    resource.capacity / 2, resource.unit, resource.key);
    }
    return {};
}

} // namespace

Result<> QuotaTracker::admit(const Charge &charge, const policy::Quotas &quotas) const {
    static const Account none;
    const Account &own = accounts_.contains(charge.user) ? accounts_.at(charge.user) : none;
    TRY(check_room(charge.user,
                   {"sandboxes", "sandboxes", own.sandboxes, quotas.sandboxes, total_.sandboxes, BH_MAX_BINDINGS}, 1));
    TRY(check_room(charge.user,
                   {"components", "path components in rules", own.components, quotas.components, total_.components,
                    BH_MAX_PART_EDGES},
                   charge.tree != 0 && own.trees.contains(charge.tree) ? 0 : charge.components));
    return check_room(charge.user,
                      {"records", "bytes of sandboxes' records", own.records, quotas.records, total_.records,
                       BH_MAX_PIECES * piece_size},
                      in_whole_pieces(charge.record_size));
}

void QuotaTracker::charge(const Charge &charge) {
    Account &account = accounts_[charge.user];
    const size_t components = account.trees[charge.tree]++ == 0 ? charge.components : 0;
    for (Usage *usage : {static_cast<Usage *>(&account), &total_}) {
        usage->sandboxes++;
        usage->components += components;
        usage->records += in_whole_pieces(charge.record_size);
    }
}

void QuotaTracker::refund(const Charge &charge) {
    Account &account = accounts_.at(charge.user);
    const bool is_last = --account.trees.at(charge.tree) == 0;
    for (Usage *usage : {static_cast<Usage *>(&account), &total_}) {
        usage->sandboxes--;
        usage->components -= is_last ? charge.components : 0;
        usage->records -= in_whole_pieces(charge.record_size);
    }
    if (is_last) {
        account.trees.erase(charge.tree);
    }
    if (account.sandboxes == 0) {
        accounts_.erase(charge.user);
    }
}

Result<> QuotaTracker::admit_filesystem(uid_t user, const policy::Quotas &quotas) const {
    size_t total = 0;
    for (const auto &[each, serials] : filesystems_) {
        total += serials.size();
    }
    const size_t own = filesystems_.contains(user) ? filesystems_.at(user).size() : 0;
    return check_room(
        user, {"filesystems", "filesystems that rules lie on", own, quotas.filesystems, total, BH_MAX_FILESYSTEMS}, 0);
}

// What the last location added may be over the quota, by no more than its mounts.
Result<compile::Location> QuotaTracker::locate_for(uid_t user, const policy::Quotas &quotas, maps::Locator &locator,
                                                   const std::function<Result<compile::Location>()> &locate) {
    if (!admit_filesystem(user, quotas)) {
        const std::set<uint64_t> mounted = locator.filesystems();
        for (auto &[each, serials] : filesystems_) {
            std::erase_if(serials, [&](uint64_t serial) { return !mounted.contains(serial); });
        }
        TRY(admit_filesystem(user, quotas));
    }
    const uint64_t last = locator.last_filesystem();
    auto location = locate();
    for (uint64_t serial = last + 1; serial <= locator.last_filesystem(); serial++) {
        filesystems_[user].insert(serial);
    }
    return location;
}

} // namespace bulkhead::daemon
