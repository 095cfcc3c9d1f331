#include "cli/config_change.h"

#include "agent/control/client.h"
#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "policy/folder/project_edit.h"

#include <sys/file.h>

#include <algorithm>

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
    if (files.texts.contains(name)) {
        return os::replace_file(policy::resolve(std::filesystem::absolute(path).native()).path, files.texts.at(name),
                                0644);
    }
    return unlink(path.c_str()) == 0 ? Result<>() : fail_errno("cannot remove {}", inert(path));
}

// Turns a folder that holds `from` into one that holds `to`.
Result<> write_changes(const policy::ConfigFiles &from, const policy::ConfigFiles &to) {
    std::vector<std::pair<std::string, std::string>> changed;
    std::ranges::set_symmetric_difference(from.texts, to.texts, std::back_inserter(changed));
    for (const auto &[name, text] : std::map(changed.begin(), changed.end())) {
        TRY(write_one(to, name));
    }
    return {};
}

} // namespace

Result<> try_edit(policy::ConfigFiles &files, const Edit &edit) {
    TRY(edit(files));
    TRY(policy::resolve_site(TRY(policy::parse_config(files))));
    return {};
}

Result<> add_root_quickly(const std::string &directory, const std::string &project, const std::string &path) {
    const os::Fd lock = TRY(lock_projects(directory));
    const policy::ConfigFiles before = TRY(policy::read_own_file(directory, project));
    policy::ConfigFiles files = before;
    const std::string name = TRY(add_root(files, project, path));
    TRY(ask(control::AddRootRequest{project, path}));
    TRY(write_one(files, name));
    const auto taken = ask(control::AddRootRequest{project, path, true});
    if (!taken) {
        TRY(write_one(before, name));
        return Failure(taken.error());
    }
    return {};
}

int change_config(const std::string &directory, const Edit &edit) {
    const auto lock = lock_projects(directory);
    const auto before = lock ? policy::read_config_files(directory) : Failure(lock.error());
    if (!before) {
        return report(before.error(), failure);
    }
    policy::ConfigFiles files = *before;
    if (const auto edited = try_edit(files, edit); !edited) {
        return report(edited.error(), bad_input);
    }
    if (const auto written = write_changes(*before, files); !written) {
        return report(written.error(), failure);
    }
    if (!agent_follows(directory)) {
        notice("written; no agent on this node follows " + inert(directory));
        return success;
    }
    const auto taken = ask(control::ReloadRequest{geteuid() == 0});
    if (!taken && taken.error().code == 0 && write_changes(files, *before)) { // the agent answered, and refused
        static_cast<void>(ask(control::ReloadRequest()));
        return report({"the agent refuses the change, which is undone: " + taken.error().message}, failure);
    }
    return taken ? success : report({"written, but not known to be in force: " + taken.error().message}, failure);
}

} // namespace bulkhead::cli
