// Carries the state of an earlier layout into this one's maps, while the earlier programs go on enforcing.
//
// Bindings, sandboxes' rules and counts keep their ids and values. Projects and patterns are not carried: the
// new agent makes them from the configuration. The steps are in the order of their use.
#pragma once

#include "agent/kernel/denials.h"
#include "agent/kernel/globals.h"
#include "agent/kernel/pins.h"

#include <map>

namespace bulkhead::kernel {

class Predecessor {
  public:
    // Before the programs load. Both layouts then have one ring, so that no unread event is lost.
    static Result<Predecessor> open(const std::string &directory, const Pins &pins);

    // Before anything reads the new maps. From here on the new programs refuse nothing.
    Result<> carry_over(const Programs &programs);
    // Once they are attached, and so see every further change themselves. It carries what has changed meanwhile,
    // and has them enforce.
    Result<> catch_up(const Programs &programs);
    // Once the old programs are unpinned. They stay attached, though idle, as long as this object lives.
    Result<> retire(const Programs &programs);

  private:
    // A map that the old programs change by themselves, and what it held when it was last copied.
    struct LiveMap {
        os::Fd map;
        std::map<std::string, std::string> copied;
    };

    Result<> copy_live_maps(const Programs &programs);
    Result<> carry_counts(const Programs &programs);
    Result<> make_idle(const Programs &programs);

    Globals globals_;
    std::vector<os::Fd> links_;
    os::Fd edges_, handover_, patterns_, counters_;
    LiveMap bindings_, filesystems_, terminals_;
    Counts counted_{}; // as far as they are carried
};

} // namespace bulkhead::kernel
