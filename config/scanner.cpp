#include "config/scanner.h"

#include "base/storage.h"
#include "site/instances.h"

#include <sys/inotify.h>

#include <cstring>

namespace bulkhead::config {
namespace {

constexpr size_t files_per_tick = 256;

enum class Events { none, some, incomplete };

Events drain_events(const os::Fd &inotify, std::set<std::string> &suspects) {
    Events events = Events::none;
    std::array<char, 4096> block{};
    for (ssize_t size = 0; inotify && (size = read(inotify.get(), block.data(), block.size())) > 0;) {
        inotify_event event{};
        for (size_t at = 0; at < static_cast<size_t>(size); at += sizeof(event) + event.len) {
            std::memcpy(&event, &block.at(at), sizeof(event));
            const std::string name = event.len != 0 ? &block.at(at + sizeof(event)) : "";
            // With no name, events were lost or the directory has gone. Kubernetes swaps all files by one symlink.
            events = std::max(events, name.empty() || name.starts_with("..") ? Events::incomplete : Events::some);
            if (is_project_file(name)) {
                suspects.insert("projects/" + name);
            }
        }
    }
    return events;
}

// Adds the files of new commit records to the suspects. Returns whether those now include every created or deleted one.
Result<bool> explain_changes(const std::string &directory, Events events, ScanState &state, ScanRequest &request) {
    const Version top = std::exchange(state.top, TRY(version_of(directory)));
    const Version projects = std::exchange(state.projects, TRY(version_of(directory + "/projects")));
    if (const Version now = TRY(version_of(commit_records_path(directory))); now != state.records_version) {
        state.records_version = now;
        const Shared<CommitRecords> earlier = std::exchange(state.records, CommitRecords::read(directory));
        for (const std::string &name : state.records->files_changed_since(earlier)) {
            if (parent_of(name) != "projects" || !is_project_file(name_of(name))) {
                return false;
            }
            request.suspects.insert(name);
        }
    }
    return state.top == top && state.projects.inode == projects.inode &&
           (events != Events::none || state.records->account_for(projects, state.projects));
}

ScanState::Listing list_again(const std::string &directory, const ScanState &earlier, bool in_any_case) {
    const Version version = version_of(directory).value_or(Version());
    const auto known = earlier.listings.find(directory);
    const bool is_same = known != earlier.listings.end() && known->second.version == version;
    if (is_same && known->second.is_settled && !in_any_case) {
        return known->second;
    }
    const Instances instances = list_instances(directory, {});
    return {version, digest_of(directory, instances), is_same && instances.error == 0};
}

// None if a scan that is not full would miss something.
Result<std::optional<std::pair<ScanState, Scan>>> scan_folder(const std::string &directory, ScanState state,
                                                              ScanRequest request, Events events, bool is_full) {
    Scan scan{.is_full = is_full, .are_names_local = are_names_local(directory, request.templates)};
    scan.names =
        TRY(digest_of_names(directory, request.templates, false)); // first, so that a change made meanwhile is seen
    scan.intent = TRY(digest_of_intent(directory));
    if (request.size > files_per_tick && !TRY(explain_changes(directory, events, state, request)) && !is_full) {
        return std::nullopt;
    }
    std::map<std::string, ScanState::Listing> listings;
    for (const std::string &parent : request.templates) {
        listings[parent] = list_again(parent, state, request.suspects.erase(parent) != 0 || is_full);
        scan.listings[parent] = listings[parent].digest;
    }
    state.listings = std::move(listings);
    request.suspects.insert("agent.yaml");
    const ConfigFiles files = is_full ? TRY(list_config_files(directory)) : ConfigFiles{directory};
    for (const auto &[name, text] : files.texts) {
        scan.versions.emplace_hint(scan.versions.end(), name, TRY(version_of(files.path_of(name))));
    }
    for (const std::string &name : is_full ? std::set<std::string>() : request.suspects) {
        scan.versions[name] = TRY(version_of(files.path_of(name)));
    }
    return std::optional(std::pair(std::move(state), std::move(scan)));
}

} // namespace

// If inotify fails, the commit records and the ticks still find every change.
void Scanner::watch_directory() {
    constexpr uint32_t changes =
        IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF;
    const bool is_local = os::with_io_timeout(are_names_local, directory_, std::vector<std::string>());
    inotify_ = os::Fd(is_local ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1);
    if (inotify_ && inotify_add_watch(inotify_.get(), (directory_ + "/projects").c_str(), changes) < 0) {
        inotify_ = {};
    }
}

Result<Scan> Scanner::scan(ScanRequest request) {
    const bool is_large = request.size > files_per_tick;
    const Events events = drain_events(inotify_, request.suspects);
    credit_ += request.is_tick ? files_per_tick : 0;
    // An error loses the drained events, so the scan after it is full.
    bool is_full = std::exchange(needs_full_, true) || !is_large || events == Events::incomplete ||
                   credit_ >= request.size || (request.is_forced && !inotify_);
    for (;; is_full = true) {
        if (is_full) { // the watch starts before the scan, so that no change falls between them
            credit_ = 0;
            is_large ? watch_directory() : void(inotify_ = {});
        }
        if (auto scanned = TRY(os::with_io_timeout(scan_folder, directory_, state_, request, events, is_full))) {
            state_ = std::move(scanned->first);
            needs_full_ = !is_large;
            return std::move(scanned->second);
        }
    }
}

} // namespace bulkhead::config
