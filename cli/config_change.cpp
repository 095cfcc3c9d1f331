#include "cli/config_change.h"

#include "agent/control/client.h"
#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "config/transaction.h"
#include "policy/folder/reading.h"
#include "policy/folder/site.h"

#include <algorithm>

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

Result<config::Transaction> begin_settled(const std::string &directory) {
    config::Transaction transaction = TRY(config::Transaction::begin(directory));
    if (transaction.has_resumed()) {
        TRY(settle(transaction, directory));
    }
    return transaction;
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

} // namespace

int change_config(const std::string &directory, const Edit &edit, const ChangeOptions &options) {
    auto transaction = begin_settled(directory);
    if (!transaction) {
        return report(transaction.error(), failure);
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
        return transaction->has_resumed(options.command) && is_valid_folder(directory)
                   ? reload_agent(directory)
                   : report(warnings.error(), bad_input);
    }
    return write_and_reload(*transaction, {std::move(*before), std::move(after), std::move(*warnings)}, options.command,
                            geteuid() == 0);
}

int finish_interrupted_change(const std::string &directory) {
    const auto transaction = begin_settled(directory);
    return transaction ? success : report(transaction.error(), failure);
}

} // namespace bulkhead::cli
