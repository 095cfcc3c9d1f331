// Whether a node's Slurm is set up as docs/slurm.md asks.
#pragma once

#include "plugins/slurm/configuration.h"

namespace bulkhead::slurm {

struct Setup {
    std::string file;                  // slurm.conf
    std::vector<std::string> problems; // with any of these, jobs run unconfined or not at all
    std::vector<std::string> warnings;
};

Setup check_setup(const std::string &file);

} // namespace bulkhead::slurm
