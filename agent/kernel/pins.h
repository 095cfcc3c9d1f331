// The directory in the BPF filesystem that keeps maps and programs alive while no agent runs. Each layout of
// the maps has a directory of its own in it.
#pragma once

#include "base/fd.h"

#include <optional>
#include <vector>

namespace bulkhead::kernel {

class Pins {
  public:
    static constexpr const char *globals = "globals";

    // One process of the node holds it at a time. The error's code is EWOULDBLOCK if another does.
    static Result<Pins> lock();

    // Makes this layout's directory. If an earlier layout's programs enforce, it returns theirs, and ours is empty.
    Result<std::optional<std::string>> prepare() const;

    static std::vector<std::string> links_in(const std::string &layout_directory);

    [[nodiscard]] std::string map_path(std::string_view name) const;
    Result<std::string> new_link_directory() const;
    // Drops the programs of every other agent, of this layout or an earlier one.
    Result<> drop_all_but(const std::string &link_directory) const;

    // Ends enforcement, in any layout. Returns whether there was any.
    Result<bool> detach() const;

  private:
    os::Fd lock_;
    std::string top_, directory_;
};

} // namespace bulkhead::kernel
