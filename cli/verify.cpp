#include "base/text.h"
#include "cli/commands.h"
#include "cli/migration.h"
#include "cli/output.h"
#include "config/files.h"
#include "migrate/survey.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

Result<Lines> verify_migration(const Migration &migration) {
    const Planned planned = TRY(read_plan(migration));
    const Lines conflicts = TRY(find_conflicts(migration, planned));
    migrate::Progress progress;
    Lines problems = TRY(with_bar(migration, planned.plan, progress, "compared", migrate::compare_sessions));
    std::ranges::copy(conflicts, std::back_inserter(problems));
    std::ranges::move(TRY(compare_projects(planned.plan, planned.files)), std::back_inserter(problems));
    return problems;
}

Result<Lines> verify_site(const Migration &migration) {
    const policy::Config config = TRY(config::load_config(migration.folders.config()));
    if (config.projects.empty()) {
        return fail("{} defines no project, so there is nothing to verify", quote(migration.folders.config()));
    }
    return migrate::survey_site(TRY(site::resolve_site(config)));
}

int verify(const Migration &migration) {
    const auto problems = migration.map.empty() ? verify_site(migration) : verify_migration(migration);
    if (!problems) {
        return report(problems.error(), bad_input);
    }
    if (migration.json) {
        print_json({{"passed", problems->empty()}, {"problems", *problems}});
    } else {
        fmt::print("{}\n", problems->empty() ? "passed" : joined(*problems, "\n"));
    }
    return problems->empty() ? success : failure;
}

} // namespace

void add_verify(Command &program) {
    auto [command, migration] = program.add(
        "verify", verify, "Compare a migration with its source or, with no map, search the projects' roots");
    command.json(migration.json);
    migration.folders.add_config_option(command);
    migration.add_options(command);
}

} // namespace bulkhead::cli
