// The directory in the BPF filesystem that keeps maps and programs alive while no agent runs. Each layout of
// the maps has a directory of its own in it.
#pragma once

#include "base/fd.h"

namespace bulkhead::kernel {

class Pins {
  public:
    static constexpr const char *globals = "globals";
    static constexpr const char *retired = "retired"; // among a set's links; see bpf/overflow.h

    // One process of the node holds the lock at a time. The error's code is EWOULDBLOCK if another does.
    static Result<Pins> lock();

    // Makes this layout's directory. It is an error if another layout's programs enforce, and they are left alone.
    Result<> prepare() const;

    [[nodiscard]] const std::string &directory() const { return directory_; }
    [[nodiscard]] std::string map_path(std::string_view name) const;
    Result<std::string> new_link_directory() const;
    // Drops the programs of every other agent.
    Result<> drop_all_but(const std::string &link_directory) const;

    // Ends enforcement, in any layout. Returns whether there was any.
    Result<bool> detach() const;

  private:
    os::Fd lock_;
    std::string top_, directory_;
};

} // namespace bulkhead::kernel
