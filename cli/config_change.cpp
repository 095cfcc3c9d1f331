#include "cli/config_change.h"

#include "agent/control/client.h"
#include "agent/projects/limits.h"
#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "config/hidden_roots.h"
#include "config/transaction.h"
#include "policy/folder/reading.h"

#include <algorithm>
#include <set>

namespace bulkhead::cli {
namespace {

// A command writes back what it has read, and vouches for it. So it must not read half of a file either.
Result<policy::Versions> read_whole_files(policy::ConfigFiles &files) {
    policy::Versions versions;
    for (auto &[name, text] : files.texts) {
        policy::VersionedText file = TRY(policy::read_version(files.path_of(name), policy::Version()));
        if (file.writers == policy::Writers::some) {
            return fail("{} is being written; try again", inert(files.path_of(name)));
        }
        text = std::move(file.text);
        versions[name] = file.version;
    }
    return versions;
}

// Which stays the same when a line moves.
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

struct Edited {
    policy::ConfigFiles before, after;
    std::vector<std::string> warnings;
};

Result<Edited> edit_a_part(const std::string &directory, const Edit &edit, const ChangeOptions &options) {
    const control::FileList list = TRY(ask(control::FilesRequest{options.project, options.root}));
    Edited edited{TRY(policy::find_config_files(directory, {list.files.begin(), list.files.end()}))};
    edited.before.only_instances = list.instances;
    policy::Versions read = TRY(read_whole_files(edited.before));
    edited.after = edited.before;
    edited.warnings = TRY(try_edit(edited.after, edit, options.releases));

    control::VouchRequest vouch;
    std::ranges::set_difference(edited.after.texts, edited.before.texts, std::back_inserter(vouch.written));
    for (const auto &[name, text] : vouch.written) {
        read.try_emplace(name); // a new file must not replace one that was not read
    }
    for (const auto &[name, text] : edited.before.texts) {
        if (!edited.after.texts.contains(name)) {
            vouch.removed.push_back(name);
        }
    }
    vouch.read = {read.begin(), read.end()};
    TRY(ask(vouch));
    return edited;
}

Error with_prefix(std::string_view prefix, const Error &error) {
    return {fmt::format("{}: {}", prefix, error.message), error.code};
}

bool is_refusal(const Result<control::Done> &taken) {
    return !taken && taken.error().code == 0; // the agent answered
}

Result<> undo(config::Transaction &transaction) {
    TRY(transaction.undo());
    static_cast<void>(transaction.finish()); // the undo holds without it, and the next command goes on
    static_cast<void>(ask(control::ReloadRequest()));
    return {};
}

bool is_valid_folder(const std::string &directory) {
    const auto config = policy::load_config(directory);
    return config && policy::resolve_site(*config);
}

// Does what the command of a resumed transaction had left to do.
Result<> settle(config::Transaction &transaction, const std::string &directory) {
    if (agent_follows(directory)) {
        const auto taken = ask(control::ReloadRequest());
        // A folder that does not even load has been broken since, and the change is not to blame.
        if (is_refusal(taken) && transaction.can_undo() && is_valid_folder(directory)) {
            TRY(undo(transaction));
            TRY(transaction.finish());
            notice("the agent refuses an interrupted command's change, which is undone: " + taken.error().message);
            return {};
        }
    }
    notice("an interrupted command's change is now finished");
    return transaction.keep();
}

int reload_agent(const std::string &directory) {
    const auto taken = agent_follows(directory) ? ask(control::ReloadRequest()) : control::Done();
    return taken ? success : report(with_prefix("written, but not known to be in force", taken.error()), failure);
}

int write_and_reload(config::Transaction &transaction, const Edited &edited, const std::string &command,
                     bool reloads_all) {
    const std::string &directory = edited.before.directory;
    const bool has_agent = agent_follows(directory);
    auto committed = transaction.stage(edited.before, edited.after, command, has_agent);
    committed = committed ? transaction.commit() : committed;
    if (!committed) {
        return report(with_prefix("nothing is changed", committed.error()), failure);
    }
    auto finished = transaction.finish();
    const auto taken = has_agent ? ask(control::ReloadRequest{reloads_all}) : control::Done();
    if (is_refusal(taken) && transaction.can_undo()) {
        const auto undone = undo(transaction);
        return report(undone ? with_prefix("the agent refuses the change, which is undone", taken.error())
                             : Error{fmt::format("the agent refuses the change: {}; the next `project` command undoes "
                                                 "it, since this one {}",
                                                 taken.error().message, undone.error().message)},
                      failure);
    }
    finished = finished && taken ? transaction.keep() : finished;
    std::ranges::for_each(edited.warnings, notice);
    if (!taken) {
        return report(with_prefix("written, but not known to be in force", taken.error()), failure);
    }
    if (!finished) {
        return report(with_prefix("the change holds, but run the command again to finish it", finished.error()),
                      failure);
    }
    if (!has_agent) {
        notice("written; no agent on this node follows " + inert(directory));
    }
    return success;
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

int change_config(const std::string &directory, const Edit &edit, const ChangeOptions &options) {
    auto transaction = config::Transaction::begin(directory);
    if (!transaction) {
        return report(transaction.error(), failure);
    }
    if (const auto settled = transaction->has_resumed() ? settle(*transaction, directory) : Result<>(); !settled) {
        return report(settled.error(), failure);
    }
    if ((!options.project.empty() || !options.root.empty()) && agent_follows(directory)) {
        if (const auto edited = edit_a_part(directory, edit, options)) {
            return write_and_reload(*transaction, *edited, options.command, false);
        }
    }
    auto before = policy::list_config_files(directory);
    if (const auto read = before ? read_whole_files(*before) : Failure(before.error()); !read) {
        return report(read.error(), failure);
    }
    policy::ConfigFiles after = *before;
    auto warnings = try_edit(after, edit, options.releases);
    if (!warnings) {
        return transaction->has_resumed(options.command) && load(*before) ? reload_agent(directory)
                                                                          : report(warnings.error(), bad_input);
    }
    return write_and_reload(*transaction, {std::move(*before), std::move(after), std::move(*warnings)}, options.command,
                            geteuid() == 0);
}

int change_config(const std::string &directory, const Edit &edit, const std::string &project, const std::string &root) {
    return change_config(directory, edit, ChangeOptions{project, root});
}

} // namespace bulkhead::cli
