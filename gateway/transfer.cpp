#include "gateway/transfer.h"

#include "base/text.h"
#include "gateway/recording.h"

namespace bulkhead::gateway {
namespace {

// Asking the agent for each piece would take more of its time than a user's quota allows.
constexpr auto identity_lifetime = std::chrono::seconds(1);

} // namespace

void Transfer::add_contents(const Opened &opened) {
    auto path = current_path(opened, *access_.loaded().mounts);
    if (!path) {
        lost_ = path.error();
        lost_->detail = fmt::format("{}: {}", quote(opened.place), lost_->detail);
        return;
    }
    const bool has_moved = *path != opened.place;
    sources_.push_back({std::move(*path), opened.is_directory(), has_moved, true});
}

Checked<bool> Transfer::renew_access() {
    auto loaded = services_.configs.current();
    if (!loaded) {
        return refuse(500, "unreadable", loaded.error().message);
    }
    const Caller &before = access_.caller();
    const bool is_identity_old = Clock::now() - identified_ >= identity_lifetime;
    if (!is_identity_old && *loaded == access_.loaded()) {
        return false;
    }
    auto caller = is_identity_old ? identify_caller(socket_, before.has_token) : before;
    identified_ = is_identity_old ? Clock::now() : identified_;
    if (!caller) {
        return refuse(503, "caller_unknown", caller.error().message);
    }
    if (caller->workload.is_confined != before.workload.is_confined ||
        caller->workload.project != before.workload.project) {
        return refuse(403, "project_mismatch");
    }
    return Access::grant(access_.root(), std::move(*loaded), attempt_.project, std::move(*caller))
        .map([&](Access renewed) {
            access_ = std::move(renewed);
            return true;
        });
}

Checked<void> Transfer::record_sources() {
    std::set<std::string> names;
    std::vector<std::string> unrecorded;
    for (const Source &source : sources_) {
        const auto name = source.has_contents ? recorded_name_of(access_, source.place) : std::nullopt;
        if (name && names.insert(*name).second && !recorded_.contains(*name)) {
            unrecorded.push_back(*name);
        }
    }
    return record(access_, unrecorded).map([&] { recorded_ = std::move(names); });
}

Checked<bool> Transfer::confirm() {
    auto is_renewed = renew_access();
    if (!is_renewed) {
        return is_renewed;
    }
    for (const auto &[place, is_directory, has_moved, has_contents] : sources_) {
        if (const auto visible =
                *is_renewed || has_moved ? access_.check_visible(place, is_directory) : Checked<void>();
            !visible) {
            return tl::unexpected(visible.error());
        }
        // Its entries were judged by their old paths.
        if (has_moved && is_directory && !access_.sees_all_in(place)) {
            return refuse(500, "unreadable", fmt::format("a directory has moved to {}", quote(place)));
        }
    }
    const auto recorded = record_sources();
    sources_.clear();
    if (!recorded) {
        return tl::unexpected(recorded.error());
    }
    return lost_ ? tl::unexpected(*lost_) : is_renewed;
}

Failure Transfer::abort(const Refusal &refusal) const {
    services_.refusals.record(attempt_, refusal);
    const std::string line =
        fmt::format("broke off the answer for {} of project {}: {}", quote(attempt_.path), quote(attempt_.project),
                    refusal.detail.empty() ? refusal.reason : refusal.detail);
    services_.notice(line);
    return fail("{}", line);
}

void Transfer::log_omission(const std::string &place, const std::string &cause) const {
    services_.notice(
        fmt::format("left {} out of an archive for project {}: {}", quote(place), quote(attempt_.project), cause));
}

} // namespace bulkhead::gateway
