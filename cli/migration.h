// What `migrate` and `verify` share.
#pragma once

#include "cli/folders.h"
#include "migrate/migrate.h"
#include "migrate/projects.h"

namespace bulkhead::cli {

using Lines = std::vector<std::string>;

struct Migration {
    Folders folders;
    std::string source, target, map;
    int64_t threads = 8;
    bool json = false;

    Option add_options(Command &command); // returns --from, which needs the others
};

// The map and the config folder, and the plan that follows from them.
struct Planned {
    migrate::SessionMap map;
    policy::ConfigFiles files;
    policy::Config config;
    site::Site site;
    migrate::Plan plan;
};

Result<Planned> read_plan(const Migration &migration);

// One sentence for each place where the plan would give a project files that are not its own.
Result<Lines> find_conflicts(const Migration &migration, const Planned &planned);

// Runs the work under a progress bar, on a terminal.
Result<Lines> with_bar(const Migration &migration, const migrate::Plan &plan, migrate::Progress &progress,
                       const char *activity, const std::function<Result<Lines>(const migrate::Work &)> &run);

} // namespace bulkhead::cli
