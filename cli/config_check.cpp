// What an edit of the config folder would do, and whether it may be made.
#include "agent/projects/limits.h"
#include "base/text.h"
#include "cli/config_change.h"
#include "cli/folders.h"
#include "config/hidden_roots.h"

#include <algorithm>
#include <set>

namespace bulkhead::cli {
namespace {

// The message without its file:line prefix, so that flaws can be compared across edits.
std::string cause_of(const std::string &flaw) {
    return flaw.substr(flaw.find(": ") + 2);
}

// Who can now read what was a root.
std::vector<std::string> find_exposures(const policy::Site &before, const policy::Config &config,
                                        const policy::Site &after) {
    std::vector<std::string> warnings;
    for (const auto &[path, claim] : before.owners.roots()) {
        if (after.owners.root_of(path)) {
            continue;
        }
        std::vector<std::string> readers;
        for (const auto &[name, project] : config.projects) {
            const auto spans = [&, &path = path](const policy::Entry &entry) {
                return is_within(path, after.resolutions.of(entry.path).path);
            };
            if (name != claim.project() && std::ranges::any_of(project.filesystem.entries, spans) &&
                (policy::rights_at(policy::compile_rules(after.entries_of(project)), path) & BH_READ) != 0) {
                readers.push_back(name);
            }
        }
        if (!readers.empty()) {
            warnings.push_back(fmt::format("{} is no root any more, so these projects can now read it: {}", inert(path),
                                           joined(readers, ", ")));
        }
    }
    return warnings;
}

// A template's symlink yields to a root that overlaps its target, and the rest of that would then be open.
Result<> check_links_stay_followed(const policy::Site &before, const policy::Site &after) {
    for (const std::string &link : after.resolutions.replaceable) {
        const auto was = before.owners.roots().find(before.resolutions.of(link).path);
        if (before.owners.roots().contains(link) && after.owners.roots().contains(link) &&
            !before.resolutions.replaceable.contains(link) && was != before.owners.roots().end() &&
            was->first != link) {
            return fail("the change is refused: project {} would lose {}, to which its symlink {} leads",
                        was->second.project(), inert(was->first), inert(link));
        }
    }
    return {};
}

void name_unreleased_roots(const config::FormerRoots &former, const policy::Owners &owners,
                           std::vector<std::string> &warnings) {
    for (const auto &[path, project] : former) {
        if (const auto root = owners.root_of(path); root && root->project.empty()) {
            warnings.push_back(fmt::format("{} stays hidden, since it lies in {}", inert(path),
                                           root->is_partitioned ? "a partitioned directory" : "a hidden root"));
        }
    }
}

void name_ended_shares(const policy::Config &earlier, const policy::Config &config,
                       std::vector<std::string> &warnings) {
    for (const auto &[name, project] : earlier.projects) {
        for (const policy::Share &share : project.shares) {
            const auto kept = config.projects.find(name);
            if (kept == config.projects.end() ||
                std::ranges::count(kept->second.shares, share.path, &policy::Share::path) == 0) {
                warnings.push_back(
                    fmt::format("{} is no longer shared with {}", inert(share.path), joined(share.with, ", ")));
            }
        }
    }
}

struct Loaded {
    policy::Config config;
    policy::Site site;
};

Result<Loaded> load(const policy::ConfigFiles &files) {
    policy::Config config = TRY(policy::parse_config(files));
    policy::Site site = TRY(policy::resolve_site(config));
    return Loaded{std::move(config), std::move(site)};
}

} // namespace

Result<std::vector<std::string>> try_edit(policy::ConfigFiles &files, const Edit &edit, bool releases) {
    policy::wait_only_for(files.directory);
    const auto earlier = policy::parse_config(files);
    const policy::Site before =
        earlier ? policy::resolve_site(*earlier).value_or(policy::Site{.flaws = earlier->flaws}) : policy::Site();
    const policy::ConfigFiles unparsed = earlier ? policy::ConfigFiles() : files;
    TRY(edit(files));
    Loaded after = TRY(load(files));
    std::vector<std::string> warnings;
    const config::FormerRoots former =
        earlier ? config::roots_of(*earlier, before) : config::roots_of_changed_files(unparsed, files, warnings);
    if (config::update_hidden_roots(former, after.config, after.site, releases, files, warnings)) {
        auto hidden = load(files);
        if (!hidden) {
            return fail("{}; with --release, a root that is removed is not hidden", hidden.error().message);
        }
        after = std::move(*hidden);
    }
    std::set<std::string> known;
    std::ranges::transform(before.flaws, std::inserter(known, known.end()), cause_of);
    for (const std::string &flaw : after.site.flaws) {
        if (earlier && !known.contains(cause_of(flaw))) {
            return fail("the change is refused: {}", flaw);
        }
    }
    TRY(check_links_stay_followed(before, after.site));
    if (!agent_follows(files.directory)) { // an agent applies its limits itself
        std::ranges::move(TRY(daemon::check_limits(after.config, after.site)), std::back_inserter(warnings));
    }
    if (releases) {
        name_unreleased_roots(former, after.site.owners, warnings);
    }
    if (earlier) {
        name_ended_shares(*earlier, after.config, warnings);
    }
    std::ranges::copy_if(after.site.problems, std::back_inserter(warnings),
                         [&](const std::string &problem) { return std::ranges::count(before.problems, problem) == 0; });
    std::ranges::move(find_exposures(before, after.config, after.site), std::back_inserter(warnings));
    return warnings;
}

} // namespace bulkhead::cli
