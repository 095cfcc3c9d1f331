// The directory in the BPF filesystem that keeps maps and programs alive while no agent runs.
#pragma once

#include "base/fd.h"

namespace bulkhead::kernel {

class Pins {
  public:
    static constexpr const char *globals = "globals";

    // One process of the node holds it at a time. The error's code is EWOULDBLOCK if another does.
    static Result<Pins> lock();

    [[nodiscard]] std::string map_path(std::string_view name) const;
    Result<std::string> new_link_directory() const;
    Result<> drop_links_except(const std::string &directory) const;

    // Ends enforcement. Returns whether there was any.
    Result<bool> detach() const;

  private:
    os::Fd lock_;
    std::string directory_;
};

} // namespace bulkhead::kernel
