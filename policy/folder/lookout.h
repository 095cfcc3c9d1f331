// Finds which files of a config folder may have changed, at a cost that does not grow with the folder.
//
// A small folder is gone through at each look. In a large one, inotify names the files that this machine has changed,
// and the receipts those that a command has changed on any. All is gone through only if they leave a change of the
// directory unexplained, and now and then for what neither shows. Each function is safe from any thread.
#pragma once

#include "base/fd.h"
#include "policy/folder/reading.h"
#include "policy/folder/receipts.h"

#include <mutex>

namespace bulkhead::policy {

class Lookout {
  public:
    enum class Occasion {
        request,
        tick,  // each brings the next look at everything nearer
        order, // an edit in place must be found, even where inotify does not show it
    };

    struct Errand {
        Occasion occasion = Occasion::request;
        size_t size = 0;                    // the files and instances in force
        std::vector<std::string> templates; // their directories
        std::set<std::string> suspects;     // files and such directories that are looked at in any case
    };

    struct Findings {
        bool is_whole = false; // then a file that is left out has gone
        Versions versions;
        std::map<std::string, size_t> listings; // digests, by the template's directory
        size_t names = 0;                       // from digest_of_names()
        bool are_names_local = false;
        size_t intent = 0; // from digest_of_intent()
    };

    explicit Lookout(std::string directory) : directory_(std::move(directory)) {}

    Result<> look(Errand errand);
    Findings collect(); // of the looks since the last call

  private:
    struct Listing {
        Version version;
        size_t digest = 0;
        bool is_settled = false; // listed twice, since a change within a clock's tick leaves the version as it was
    };

    // What one look leaves for the next.
    struct Marks {
        Version top, projects, receipts_version;
        std::shared_ptr<const Receipts> receipts = std::make_shared<Receipts>();
        std::map<std::string, Listing> listings;
    };

    struct Events {
        bool has_any = false, needs_whole = false;
    };

    Events drain_events(std::set<std::string> &suspects) const;
    void listen();
    // These run on a worker, which may be given up, so they change nothing of the lookout.
    Result<std::pair<Marks, Findings>> survey(const Errand &errand, bool is_whole, bool has_events) const;
    Result<bool> explain_changes(Marks &marks, bool has_events, std::set<std::string> &suspects) const;
    [[nodiscard]] Listing list_again(const std::string &directory, bool in_any_case) const;

    std::string directory_;
    std::mutex mutex_;
    os::Fd inotify_;
    Marks marks_;
    Findings findings_;
    size_t credit_ = 0; // how many files the ticks have paid for
    bool owes_whole_ = true;
};

} // namespace bulkhead::policy
