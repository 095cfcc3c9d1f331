#include "cli/config_change.h"

#include "api/client.h"
#include "base/fd.h"
#include "base/text.h"
#include "cli/dry_run.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "compile/limits.h"
#include "config/files.h"
#include "config/reading.h"
#include "config/transaction.h"
#include "site/site.h"

#include <algorithm>

namespace bulkhead::cli {
namespace {

// A command writes the texts back with a commit record, which skips the debounce, so it must not read a partial file.
Result<config::Versions> read_whole_files(policy::ConfigFiles &files) {
    config::Versions versions;
    for (auto &[name, text] : files.texts) {
        config::VersionedText file = TRY(config::read_version(files.path_of(name), config::Version()));
        if (file.writers == config::Writers::some) {
            return fail("{} is being written; try again", quote(files.path_of(name)));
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

Result<Edited> edit_few_files(const std::string &directory, const Edit &edit, const ChangeOptions &options) {
    const api::FileList list = TRY(ask(api::FilesRequest{options.project, options.root}));
    Edited edited{TRY(config::find_config_files(directory, {list.files.begin(), list.files.end()}))};
    edited.before.only_instances = list.instances;
    config::Versions read = TRY(read_whole_files(edited.before));
    edited.after = edited.before;
    edited.warnings = TRY(cli::try_edit(edited.after, edit, options)).warnings;

    api::ValidateRequest validate;
    std::ranges::set_difference(edited.after.texts, edited.before.texts, std::back_inserter(validate.written));
    for (const auto &[name, text] : validate.written) {
        read.try_emplace(name); // a new file must not replace one that was not read
    }
    for (const auto &[name, text] : edited.before.texts) {
        if (!edited.after.texts.contains(name)) {
            validate.removed.push_back(name);
        }
    }
    for (const auto &[name, version] : read) {
        validate.read.emplace_back(name, version.text());
    }
    TRY(ask(validate));
    return edited;
}

bool is_refusal(const Result<api::Done> &reloaded) {
    return !reloaded && reloaded.error().code == 0; // the agent answered
}

Result<> undo(config::Transaction &transaction, const std::string &directory) {
    config::remove_record(directory, transaction.committed_serial());
    TRY(transaction.undo());
    static_cast<void>(transaction.finish()); // the undo holds without it, and the next command goes on
    static_cast<void>(ask(api::ReloadRequest()));
    return {};
}

bool is_valid_folder(const std::string &directory) {
    const auto config = config::load_config(directory);
    return config && site::resolve_site(*config);
}

// Completes an interrupted command's transaction: reloads the agent, and then keeps or undoes the change.
Result<> finish_resumed(config::Transaction &transaction, const std::string &directory) {
    if (agent_follows(directory)) {
        const auto reloaded = ask(api::ReloadRequest());
        // A folder that does not even load has been broken since, and the change is not to blame.
        if (is_refusal(reloaded) && transaction.can_undo() && is_valid_folder(directory)) {
            TRY(undo(transaction, directory));
            TRY(transaction.finish());
            notice("the agent refuses an interrupted command's change, which is undone: " + reloaded.error().message);
            return {};
        }
    }
    notice("an interrupted command's change is now finished");
    return transaction.keep();
}

Result<config::Transaction> begin_transaction(const std::string &directory) {
    config::Transaction transaction = TRY(config::Transaction::begin(directory));
    if (transaction.has_resumed()) {
        TRY(finish_resumed(transaction, directory));
    }
    return transaction;
}

int reload_agent(const std::string &directory) {
    const auto reloaded = agent_follows(directory) ? ask(api::ReloadRequest()) : api::Done();
    return reloaded ? success
                    : report(with_context("written, but not known to be in force", reloaded.error()), failure);
}

std::string own_arguments() {
    std::vector<std::string> words = split(os::read_file("/proc/self/cmdline").value_or(""), '\0');
    words.erase(words.begin(), words.begin() + (words.empty() ? 0 : 1));
    return joined(words, " ");
}

Result<> stage_with_record(config::Transaction &transaction, const Edited &edited, const ChangeOptions &options,
                           bool has_agent) {
    TRY(transaction.stage(edited.before, edited.after, options.command, has_agent));
    const auto serial = transaction.staged_serial();
    const config::Record record{.serial = serial.value_or(0),
                                .command = own_arguments(),
                                .undoes = options.undone != nullptr ? options.undone->serial : 0,
                                .can_undo = options.can_undo};
    auto added = serial ? add_record(record, edited.before, edited.after) : Result<>();
    if (!added) {
        static_cast<void>(transaction.discard_uncommitted()); // or else the next command does
    }
    return added;
}

int write_and_reload(config::Transaction &transaction, const Edited &edited, const ChangeOptions &options,
                     bool reloads_all) {
    const std::string &directory = edited.before.directory;
    const bool has_agent = agent_follows(directory);
    auto committed = stage_with_record(transaction, edited, options, has_agent);
    committed = committed ? transaction.commit() : committed;
    if (!committed) {
        return report(with_context("nothing is changed", committed.error()), failure);
    }
    auto finished = transaction.finish();
    const auto reloaded = has_agent ? ask(api::ReloadRequest{reloads_all}) : api::Done();
    if (is_refusal(reloaded) && transaction.can_undo()) {
        const auto undone = undo(transaction, directory);
        return report(undone ? with_context("the agent refuses the change, which is undone", reloaded.error())
                             : Error{fmt::format("the agent refuses the change: {}; the next `project` command undoes "
                                                 "it, since this one {}",
                                                 reloaded.error().message, undone.error().message)},
                      failure);
    }
    finished = finished && reloaded ? transaction.keep() : finished;
    std::ranges::for_each(edited.warnings, notice);
    if (!reloaded) {
        return report(with_context("written, but not known to be in force", reloaded.error()), failure);
    }
    if (!finished) {
        return report(with_context("the change holds, but run the command again to finish it", finished.error()),
                      failure);
    }
    if (!has_agent) {
        notice("written; no agent on this node follows " + quote(directory));
    }
    return success;
}

} // namespace

Result<config::CheckedEdit> try_edit(policy::ConfigFiles &files, const Edit &edit, const ChangeOptions &options) {
    // What was written while the root was a project's must not become an ordinary file.
    const auto is_restored = [&](const std::string &root) {
        return config::is_untouched_since(root, options.undone->time);
    };
    config::CheckedEdit checked = TRY(config::try_edit(files, edit, options.releases,
                                                       options.undone != nullptr ? is_restored : config::IsRestored()));
    if (options.is_dry_run || !agent_follows(files.directory)) {
        std::ranges::move(TRY(compile::check_limits(checked.config, checked.site)),
                          std::back_inserter(checked.warnings));
    }
    if (options.find_warnings) {
        std::ranges::move(options.find_warnings(checked.config), std::back_inserter(checked.warnings));
    }
    return checked;
}

int change_config(const std::string &directory, const Edit &edit, const ChangeOptions &options) {
    if (options.is_dry_run) {
        auto files = config::read_config_files(directory);
        const auto checked = files ? cli::try_edit(*files, edit, options) : Failure(files.error());
        return checked ? print_changes(directory, *checked, options.prints_json) : report(checked.error(), bad_input);
    }
    auto transaction = begin_transaction(directory);
    if (!transaction) {
        return report(transaction.error(), failure);
    }
    if ((!options.project.empty() || !options.root.empty()) && agent_follows(directory)) {
        if (const auto edited = edit_few_files(directory, edit, options)) {
            return write_and_reload(*transaction, *edited, options, false);
        }
    }
    auto before = config::list_config_files(directory);
    if (const auto read = before ? read_whole_files(*before) : Failure(before.error()); !read) {
        return report(read.error(), failure);
    }
    policy::ConfigFiles after = *before;
    auto warnings = cli::try_edit(after, edit, options).map([](auto checked) { return std::move(checked.warnings); });
    if (!warnings) {
        return transaction->has_resumed(options.command) && is_valid_folder(directory)
                   ? reload_agent(directory)
                   : report(warnings.error(), bad_input);
    }
    return write_and_reload(*transaction, {std::move(*before), std::move(after), std::move(*warnings)}, options,
                            geteuid() == 0);
}

int finish_interrupted_change(const std::string &directory) {
    const auto transaction = begin_transaction(directory);
    return transaction ? success : report(transaction.error(), failure);
}

} // namespace bulkhead::cli
