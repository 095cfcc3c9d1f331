#include "config/edit_check.h"

#include "base/text.h"

#include <algorithm>
#include <set>

namespace bulkhead::config {
namespace {

// The message without its file:line prefix, so that flaws can be compared across edits.
std::string cause_of(const std::string &flaw) {
    return flaw.substr(flaw.find(": ") + 2);
}

// Who can now read what was a root.
std::vector<std::string> find_exposures(const Site &before, const Config &config, const Site &after) {
    std::vector<std::string> warnings;
    for (const auto &[path, claim] : before.owners.roots()) {
        if (after.owners.root_of(path)) {
            continue;
        }
        std::vector<std::string> readers;
        for (const auto &[name, project] : config.projects) {
            const auto spans = [&, &path = path](const Entry &entry) {
                return is_within(path, after.resolutions.of(entry.path).path);
            };
            if (name != claim.project() && std::ranges::any_of(project.filesystem.entries, spans) &&
                (rights_at(compile_rules(after.entries_of(project)), path) & BH_READ) != 0) {
                readers.push_back(name);
            }
        }
        if (!readers.empty()) {
            warnings.push_back(fmt::format("{} is no root any more, so these projects can now read it: {}", quote(path),
                                           joined(readers, ", ")));
        }
    }
    return warnings;
}

// A template's symlink yields to a root that overlaps its target, and the rest of that would then be open.
Result<> check_links_stay_followed(const Site &before, const Site &after) {
    for (const std::string &link : after.resolutions.replaceable) {
        const auto was = before.owners.roots().find(before.resolutions.of(link).path);
        if (before.owners.roots().contains(link) && after.owners.roots().contains(link) &&
            !before.resolutions.replaceable.contains(link) && was != before.owners.roots().end() &&
            was->first != link) {
            return fail("the change is refused: project {} would lose {}, to which its symlink {} leads",
                        was->second.project(), quote(was->first), quote(link));
        }
    }
    return {};
}

void name_unreleased_roots(const FormerRoots &former, const Owners &owners, std::vector<std::string> &warnings) {
    for (const auto &[path, project] : former) {
        if (const auto root = owners.root_of(path); root && root->project.empty()) {
            warnings.push_back(fmt::format("{} stays hidden, since it lies in {}", quote(path),
                                           root->is_partitioned ? "a partitioned directory" : "a hidden root"));
        }
    }
}

void name_ended_shares(const Config &earlier, const Config &config, std::vector<std::string> &warnings) {
    for (const auto &[name, project] : earlier.projects) {
        for (const Share &share : project.shares) {
            const auto kept = config.projects.find(name);
            if (kept == config.projects.end() ||
                std::ranges::count(kept->second.shares, share.path, &Share::path) == 0) {
                warnings.push_back(
                    fmt::format("{} is no longer shared with {}", quote(share.path), joined(share.with, ", ")));
            }
        }
    }
}

void name_ended_records(const Config &earlier, const Site &site, std::vector<std::string> &warnings) {
    for (const auto &[name, project] : earlier.projects) {
        for (const Entry &entry : project.recorded) {
            if (nearest(site.recorded, site.resolutions.of(entry.path).path) == nullptr) {
                warnings.push_back(fmt::format("accesses to {} are no longer recorded", quote(entry.path)));
            }
        }
    }
}

Result<CheckedEdit> load(const ConfigFiles &files) {
    Config config = TRY(parse_config(files));
    Site site = TRY(resolve_site(config));
    return CheckedEdit{std::move(config), std::move(site)};
}

// Only the lists of hidden roots have changed since `config` was parsed.
Result<CheckedEdit> load_hidden_roots(Config config, const ConfigFiles &files) {
    config.hidden.clear();
    for (const auto &[name, text] : files.texts) {
        if (name != "agent.yaml" && !config.templates.contains(name) && config.project_in(name) == nullptr) {
            TRY(add_file(config, TRY(parse_yaml(text, files.path_of(name))), name, text));
        }
    }
    Site site = TRY(resolve_site(config));
    return CheckedEdit{std::move(config), std::move(site)};
}

} // namespace

Result<CheckedEdit> try_edit(ConfigFiles &files, const Edit &edit, bool releases, const IsRestored &is_restored) {
    probe_mounts_except(files.directory);
    auto earlier = parse_config(files);
    Site before = earlier ? resolve_site(*earlier).value_or(Site{.flaws = earlier->flaws}) : Site();
    const ConfigFiles unparsed = earlier ? ConfigFiles() : files;
    TRY(edit(files));
    CheckedEdit after = TRY(load(files));
    std::vector<std::string> warnings;
    const FormerRoots former = earlier ? roots_of(*earlier, before) : roots_of_changed_files(unparsed, files, warnings);
    if (update_hidden_roots(former, after.config, after.site, releases, is_restored, files, warnings)) {
        auto hidden = load_hidden_roots(std::move(after.config), files);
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
    if (releases) {
        name_unreleased_roots(former, after.site.owners, warnings);
    }
    if (earlier) {
        name_ended_shares(*earlier, after.config, warnings);
        name_ended_records(*earlier, after.site, warnings);
    }
    std::ranges::copy_if(after.site.problems, std::back_inserter(warnings),
                         [&](const std::string &problem) { return std::ranges::count(before.problems, problem) == 0; });
    std::ranges::move(find_exposures(before, after.config, after.site), std::back_inserter(warnings));
    after.warnings = std::move(warnings);
    after.earlier_config = std::move(earlier).value_or(Config());
    after.earlier_site = std::move(before);
    return after;
}

} // namespace bulkhead::config
