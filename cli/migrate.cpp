#include "base/text.h"
#include "cli/commands.h"
#include "cli/config_change.h"
#include "cli/migration.h"
#include "cli/output.h"
#include "migrate/similar_names.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

struct MigrateOptions : Migration {
    bool is_dry_run = false, accepts_map = false;
};

Result<> check_map(const MigrateOptions &options, const Planned &planned) {
    const migrate::Plan &plan = planned.plan;
    TRY(check_project_names(plan, planned.config));
    if (options.accepts_map) {
        return {};
    }
    if (const Lines misspelled = misspelled_sessions(plan, planned.map); !misspelled.empty()) {
        return fail("the map looks damaged. If it is right, add --accept-map:\n  {}", joined(misspelled, "\n  "));
    }
    if (!plan.missing.empty() && !plan.unmapped.empty()) {
        return fail(
            "the map looks damaged: {} rows match no session, such as {}, while {} sessions have no row, such as {}; a "
            "spreadsheet may have changed the ids. If it is right, add --accept-map",
            plan.missing.size(), quote(plan.missing.front()), plan.unmapped.size(), quote(plan.unmapped.front()));
    }
    return {};
}

// Whatever can be refused is refused before anything is copied.
Result<> check_before_copy(const MigrateOptions &options, const Planned &planned) {
    const migrate::Plan &plan = planned.plan;
    TRY(check_map(options, planned));
    if (const Lines misplaced = TRY(misplaced_sessions(plan)); !misplaced.empty()) {
        return fail("an earlier run had another map; move or remove these:\n  {}", joined(misplaced, "\n  "));
    }
    if (const Lines conflicts = TRY(find_conflicts(options, planned)); !conflicts.empty()) {
        return fail("a project would get files that may not be its own, so nothing was copied:\n  {}\n"
                    "Correct the map, or change their owner with `bulkhead project move-root` or `add-root`. Or move "
                    "them out, unmount them, or replace each hard link with a copy.",
                    joined(conflicts, "\n  "));
    }
    policy::ConfigFiles files = planned.files;
    std::ranges::for_each(TRY(stranded_rules(plan, files)), notice);
    TRY(cli::try_edit(files, std::bind_front(migrate::claim_roots, std::cref(plan))));
    TRY(cli::try_edit(files, std::bind_front(migrate::finish_projects, std::cref(plan))));
    return {};
}

// Returns the exit status. The order keeps each copy under its owner and its rules, wherever the run stops.
int carry_out(const MigrateOptions &options, const migrate::Plan &plan, migrate::Progress &progress) {
    const auto unfinished = [](const Lines &problems) {
        std::ranges::for_each(problems, notice);
        return report({"the migration is not finished; the same command goes on from here"}, failure);
    };
    // The directories come first, since a template makes projects of them.
    const auto lock = prepare_target(plan);
    if (!lock) {
        return unfinished({lock.error().message});
    }
    const std::string config = options.folders.config();
    if (const int status = change_config(config, std::bind_front(migrate::claim_roots, std::cref(plan)));
        status != success) {
        return status;
    }
    const auto problems = with_bar(options, plan, progress, "copied", migrate::copy_sessions);
    for (const auto &[what, loss] : progress.losses.all()) {
        notice(fmt::format("not kept: the {} (files: {}, such as {})", what, loss.files, quote(loss.example)));
    }
    if (!problems || !problems->empty()) {
        return unfinished(problems ? *problems : Lines{problems.error().message});
    }
    return change_config(config, std::bind_front(migrate::finish_projects, std::cref(plan)));
}

void print_summary(const MigrateOptions &options, const migrate::Plan &plan, const migrate::Progress &progress) {
    Rows rows = {{"PROJECT", "SESSIONS", "TO"}};
    for (const auto &[project, size] : plan.sizes()) {
        rows.push_back({project, std::to_string(size), quote(plan.sessions_of(project))});
    }
    const uint64_t copied = progress.sessions - progress.skipped;
    if (options.json) {
        auto lost = nlohmann::ordered_json::array();
        for (const auto &[what, loss] : progress.losses.all()) {
            lost.push_back({{"what", what}, {"files", loss.files}, {"example", loss.example}});
        }
        print_json({{"projects", plan.sizes()},
                    {"missing", plan.missing},
                    {"copied", copied},
                    {"skipped", progress.skipped.load()},
                    {"bytes", progress.bytes.load()},
                    {"not_kept", lost}});
        return;
    }
    print_table(rows);
    fmt::print("{}\n", options.is_dry_run
                           ? "nothing was changed"
                           : fmt::format("{} sessions copied, {} were there already", copied, progress.skipped.load()));
}

int migrate_sessions(const MigrateOptions &options) {
    const auto planned = read_plan(options);
    if (const auto checked = planned ? check_before_copy(options, *planned) : Failure(planned.error()); !checked) {
        return report(checked.error(), bad_input);
    }
    migrate::Progress progress;
    if (const int status = options.is_dry_run ? success : carry_out(options, planned->plan, progress);
        status != success) {
        return status;
    }
    print_summary(options, planned->plan, progress);
    return success;
}

} // namespace

void add_migrate(Command &program) {
    auto [command, options] =
        program.add("migrate", migrate_sessions, "Copy sessions into a directory for each project");
    command.json(options.json);
    options.folders.add_config_option(command);
    command.flag("--dry-run", options.is_dry_run, "Check and print the plan, and change nothing");
    command.flag("--accept-map", options.accepts_map, "Go on with a map that looks damaged");
    options.add_options(command).required();
}

} // namespace bulkhead::cli
