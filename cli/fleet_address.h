// The address of the fleet's database, which may hold a password.
#pragma once

#include "base/result.h"
#include "cli/command.h"
#include "denials/fleet_reader.h"

#include <span>

namespace bulkhead::cli {

struct FleetAddress {
    std::optional<std::string> given; // empty for a flag without a value

    Option add_option(Command &command, const char *name = "--fleet",
                      const char *help = "Ask the fleet's database [BULKHEAD_FLEET]");

    [[nodiscard]] bool is_known() const; // from the flag or from BULKHEAD_FLEET
    Result<std::string> conninfo() const;
    Result<std::unique_ptr<fleet::Reader>> open() const;
};

// Blanks each address among the program's own arguments, where `ps` reads them. An error if part of an address is
// an argument of its own, which the parser would print.
Result<> hide_addresses(std::span<char *> arguments);

} // namespace bulkhead::cli
