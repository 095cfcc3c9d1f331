#include "cli/config_change.h"

#include "agent/control/client.h"
#include "agent/projects/limits.h"
#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "policy/folder/reading.h"
#include "policy/folder/receipts.h"

#include <sys/file.h>

#include <algorithm>
#include <set>

namespace bulkhead::cli {
namespace {

// NFS locks only a file that is open for writing.
Result<os::Fd> lock_projects(const std::string &directory) {
    std::error_code reported_by_open;
    std::filesystem::create_directories(directory + "/projects", reported_by_open);
    const std::string path = directory + "/projects/.lock";
    os::Fd lock(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0660));
    if (!lock || flock(lock.get(), LOCK_EX) != 0) {
        return fail_errno("cannot lock {}", inert(path));
    }
    return lock;
}

Result<> write_one(const policy::ConfigFiles &files, const std::string &name) {
    const std::string path = files.path_of(name);
    const policy::Version before = TRY(policy::version_of(path));
    const policy::Version directory = TRY(policy::version_of(files.path_of("projects")));
    if (files.texts.contains(name)) {
        TRY(os::replace_file(policy::resolve(std::filesystem::absolute(path).native()).path, files.texts.at(name),
                             0644));
    } else if (unlink(path.c_str()) != 0) {
        return fail_errno("cannot remove {}", inert(path));
    }
    policy::add_receipt(files.directory, name, before, TRY(policy::version_of(path)));
    policy::add_receipt(files.directory, "projects", directory, TRY(policy::version_of(files.path_of("projects"))));
    return {};
}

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
            warnings.push_back(fmt::format("{} is no root any more, so these projects can now read it: {}; to keep it "
                                           "hidden, list {} under `partitioned` in agent.yaml",
                                           inert(path), joined(readers, ", "), inert(parent_of(path))));
        }
    }
    return warnings;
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

// Turns a folder that holds `from` into one that holds `to`. The files that grow go first: a root that moves is then
// in two files for a moment, which no reader takes, and never in none.
Result<> write_changes(const policy::ConfigFiles &from, const policy::ConfigFiles &to) {
    std::vector<std::pair<std::string, std::string>> changed;
    std::ranges::set_symmetric_difference(from.texts, to.texts, std::back_inserter(changed));
    const auto size_in = [](const policy::ConfigFiles &files, const std::string &name) {
        return files.texts.contains(name) ? files.texts.at(name).size() : 0;
    };
    std::set<std::pair<bool, std::string>> names;
    for (const auto &[name, text] : changed) {
        names.emplace(size_in(to, name) < size_in(from, name), name);
    }
    for (const auto &[shrinks, name] : names) {
        TRY(write_one(to, name));
    }
    return {};
}

struct Edited {
    policy::ConfigFiles before, after;
    std::vector<std::string> warnings;
};

Result<Edited> edit_a_part(const std::string &directory, const Edit &edit, const control::FilesRequest &request) {
    const control::FileList list = TRY(ask(request));
    Edited edited{TRY(policy::find_config_files(directory, {list.files.begin(), list.files.end()}))};
    edited.before.only_instances = list.instances;
    policy::Versions read = TRY(read_whole_files(edited.before));
    edited.after = edited.before;
    edited.warnings = TRY(try_edit(edited.after, edit));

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

int write_and_reload(const Edited &edited, bool reloads_all) {
    if (const auto written = write_changes(edited.before, edited.after); !written) {
        return report(written.error(), failure);
    }
    std::ranges::for_each(edited.warnings, notice);
    if (!agent_follows(edited.before.directory)) {
        notice("written; no agent on this node follows " + inert(edited.before.directory));
        return success;
    }
    const auto taken = ask(control::ReloadRequest{reloads_all});
    if (!taken && taken.error().code == 0 &&
        write_changes(edited.after, edited.before)) { // the agent answered, and refused
        static_cast<void>(ask(control::ReloadRequest()));
        return report({"the agent refuses the change, which is undone: " + taken.error().message}, failure);
    }
    return taken ? success : report({"written, but not known to be in force: " + taken.error().message}, failure);
}

} // namespace

Result<std::vector<std::string>> try_edit(policy::ConfigFiles &files, const Edit &edit) {
    policy::wait_only_for(files.directory);
    const auto earlier = policy::parse_config(files);
    const policy::Site before =
        earlier ? policy::resolve_site(*earlier).value_or(policy::Site{.flaws = earlier->flaws}) : policy::Site();
    TRY(edit(files));
    const policy::Config config = TRY(policy::parse_config(files));
    const policy::Site site = TRY(policy::resolve_site(config));
    std::set<std::string> known;
    std::ranges::transform(before.flaws, std::inserter(known, known.end()), cause_of);
    for (const std::string &flaw : site.flaws) {
        if (earlier && !known.contains(cause_of(flaw))) {
            return fail("the change is refused: {}", flaw);
        }
    }
    // An agent applies its limits itself.
    auto warnings =
        agent_follows(files.directory) ? std::vector<std::string>() : TRY(daemon::check_limits(config, site));
    if (earlier) {
        name_ended_shares(*earlier, config, warnings);
    }
    std::ranges::move(find_exposures(before, config, site), std::back_inserter(warnings));
    return warnings;
}

int change_config(const std::string &directory, const Edit &edit, const std::string &project, const std::string &root) {
    const auto lock = lock_projects(directory);
    if (lock && !project.empty() && agent_follows(directory)) {
        if (const auto edited = edit_a_part(directory, edit, {project, root})) {
            return write_and_reload(*edited, false);
        }
    }
    auto before = lock ? policy::list_config_files(directory) : Failure(lock.error());
    if (const auto read = before ? read_whole_files(*before) : Failure(before.error()); !read) {
        return report(read.error(), failure);
    }
    policy::ConfigFiles after = *before;
    auto warnings = try_edit(after, edit);
    if (!warnings) {
        return report(warnings.error(), bad_input);
    }
    return write_and_reload({std::move(*before), std::move(after), std::move(*warnings)}, geteuid() == 0);
}

} // namespace bulkhead::cli
