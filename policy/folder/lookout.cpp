#include "policy/folder/lookout.h"

#include "base/storage.h"
#include "policy/folder/journal.h"

#include <sys/inotify.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace bulkhead::policy {

constexpr size_t files_per_tick = 256;

Lookout::Events Lookout::drain_events(std::set<std::string> &suspects) const {
    Events events;
    std::array<char, 4096> block{};
    for (ssize_t size = 0; inotify_ && (size = read(inotify_.get(), block.data(), block.size())) > 0;) {
        inotify_event event{};
        for (size_t at = 0; at < static_cast<size_t>(size); at += sizeof(event) + event.len) {
            std::memcpy(&event, &block.at(at), sizeof(event));
            const std::string name = event.len != 0 ? &block.at(at + sizeof(event)) : "";
            // With no name, events were lost or the directory has gone. Kubernetes swaps all files by one symlink.
            events = {true, events.needs_whole || name.empty() || name.starts_with("..")};
            if (is_project_file(name)) {
                suspects.insert("projects/" + name);
            }
        }
    }
    return events;
}

// Before the look that it must carry on from. Without it the receipts and the ticks still find every change.
void Lookout::listen() {
    constexpr uint32_t changes =
        IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF;
    const bool is_local = os::watched([&] { return are_names_local(directory_, {}); });
    inotify_ = os::Fd(is_local ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1);
    if (inotify_ && inotify_add_watch(inotify_.get(), (directory_ + "/projects").c_str(), changes) < 0) {
        inotify_ = {};
    }
}

// Returns whether the suspects then include every name that has come or gone.
Result<bool> Lookout::explain_changes(Marks &marks, bool has_events, std::set<std::string> &suspects) const {
    marks.top = TRY(version_of(directory_));
    marks.projects = TRY(version_of(directory_ + "/projects"));
    marks.receipts_version = TRY(version_of(receipts_path(directory_)));
    marks.receipts = marks_.receipts;
    if (marks.receipts_version != marks_.receipts_version) {
        marks.receipts = std::make_shared<Receipts>(Receipts::read(directory_));
        for (const std::string &name : marks.receipts->files_changed_since(*marks_.receipts)) {
            if (parent_of(name) != "projects" || !is_project_file(name_of(name))) {
                return false;
            }
            suspects.insert(name);
        }
    }
    return marks.top == marks_.top && marks.projects.inode == marks_.projects.inode &&
           (has_events || marks.receipts->account_for(marks_.projects, marks.projects));
}

Lookout::Listing Lookout::list_again(const std::string &directory, bool in_any_case) const {
    const Version version = version_of(directory).value_or(Version());
    const auto known = marks_.listings.find(directory);
    const bool is_same = known != marks_.listings.end() && known->second.version == version;
    if (is_same && known->second.is_settled && !in_any_case) {
        return known->second;
    }
    const Instances instances = list_instances(directory, {});
    return {version, digest_of(directory, instances), is_same && instances.error == 0};
}

Result<std::pair<Lookout::Marks, Lookout::Findings>> Lookout::survey(const Errand &errand, bool is_whole,
                                                                     bool has_events) const {
    Marks marks;
    Findings findings{.is_whole = is_whole, .are_names_local = are_names_local(directory_, errand.templates)};
    findings.names =
        TRY(digest_of_names(directory_, errand.templates)); // first, so that a change made meanwhile is seen
    findings.intent = TRY(digest_of_intent(directory_));
    std::set<std::string> suspects = errand.suspects;
    if (errand.size > files_per_tick && !TRY(explain_changes(marks, has_events, suspects)) && !is_whole) {
        return fail_as(EAGAIN, "the directory has changed");
    }
    for (const std::string &directory : errand.templates) {
        marks.listings[directory] = list_again(directory, suspects.erase(directory) != 0 || is_whole);
        findings.listings[directory] = marks.listings[directory].digest;
    }
    suspects.insert("agent.yaml");
    const ConfigFiles files = is_whole ? TRY(list_config_files(directory_)) : ConfigFiles{directory_};
    for (const auto &[name, text] : files.texts) {
        findings.versions.emplace_hint(findings.versions.end(), name, TRY(version_of(files.path_of(name))));
    }
    for (const std::string &name : is_whole ? std::set<std::string>() : suspects) {
        findings.versions[name] = TRY(version_of(files.path_of(name)));
    }
    return std::pair(std::move(marks), std::move(findings));
}

Result<> Lookout::look(Errand errand) {
    const std::scoped_lock lock(mutex_);
    const bool is_large = errand.size > files_per_tick;
    const Events events = drain_events(errand.suspects);
    credit_ += errand.occasion == Occasion::tick ? files_per_tick : 0;
    const bool is_whole = std::exchange(owes_whole_, true) || !is_large || events.needs_whole ||
                          credit_ >= errand.size || (errand.occasion == Occasion::order && !inotify_);
    const auto survey_all = [&] {
        credit_ = 0;
        is_large ? listen() : void(inotify_ = {});
        return os::watched([&] { return survey(errand, true, false); });
    };
    auto surveyed = is_whole ? survey_all() : os::watched([&] { return survey(errand, false, events.has_any); });
    auto [marks, findings] =
        TRY(!surveyed && !is_whole && surveyed.error().code == EAGAIN ? survey_all() : std::move(surveyed));
    if (!findings.is_whole) {
        findings.versions.merge(findings_.versions); // the later ones stay
        findings.is_whole = findings_.is_whole;
    }
    marks_ = std::move(marks);
    findings_ = std::move(findings);
    owes_whole_ = !is_large;
    return {};
}

Lookout::Findings Lookout::collect() {
    const std::scoped_lock lock(mutex_);
    return {std::exchange(findings_.is_whole, false),
            std::exchange(findings_.versions, {}),
            findings_.listings,
            findings_.names,
            findings_.are_names_local,
            findings_.intent};
}

} // namespace bulkhead::policy
