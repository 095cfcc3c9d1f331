// `migrate` copies sessions into a directory for each project, and `verify` checks the result.
#include "migrate/migrate.h"
#include "base/fd.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/config_change.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "config/files.h"
#include "migrate/compare.h"
#include "migrate/hard_links.h"
#include "migrate/ownership.h"
#include "migrate/plan.h"
#include "migrate/projects.h"

#include <nlohmann/json.hpp>

#include <CLI/CLI.hpp>
#include <condition_variable>
#include <thread>

namespace bulkhead::cli {
namespace {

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

Result<migrate::SessionMap> read_map(const Migration &migration) {
    const os::Fd file = migration.map == "-" ? os::Fd(dup(STDIN_FILENO)) : TRY(os::open_file(migration.map, O_RDONLY));
    const auto text = os::read_all(file.get(), migrate::max_map_size);
    if (!text) {
        return fail_with(text.error().code, "cannot read {}", quote(migration.map));
    }
    return migrate::parse_map(*text, migration.map, [&](const std::string &session) {
        return migrate::Entry{AT_FDCWD, migration.source + "/sessions/" + session}.status().has_value();
    });
}

Option Migration::add_options(Command &command) {
    Option from = command.text("--from", source, "DIR", "The shared volume, which holds sessions/");
    Option to = command.text("--to", target, "DIR", "Holds a directory for each project")->needs(from);
    from->needs(command.text("--map", map, "FILE", "A CSV of session_id,project_id")->needs(to));
    command.number("--jobs", threads, "N", "Sessions at a time [8]")->check(CLI::Range(1, 256));
    return from;
}

Result<Planned> read_plan(const Migration &migration) {
    Planned planned{TRY(read_map(migration))};
    const std::string directory = migration.folders.config();
    planned.files =
        std::filesystem::exists(directory) ? TRY(config::read_config_files(directory)) : policy::ConfigFiles{directory};
    planned.config = TRY(config::parse_config(planned.files));
    planned.site = TRY(site::resolve_site(planned.config));
    planned.plan = TRY(migrate::make_plan(migration.source, migration.target, planned.map, planned.site));
    if (const migrate::Plan &plan = planned.plan; !plan.missing.empty()) {
        notice(fmt::format("{} mapped sessions are not in {}, such as {}", plan.missing.size(), quote(plan.source()),
                           quote(plan.missing.front())));
    }
    return planned;
}

// Runs the work under a progress bar, on a terminal.
Result<Lines> with_progress_bar(const Migration &migration, const migrate::Plan &plan, migrate::Progress &progress,
                                const char *activity, const std::function<Result<Lines>(const migrate::Work &)> &run) {
    const auto draw = [&](const std::stop_token &stop) {
        constexpr size_t width = 30;
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        for (bool is_last = false; !is_last;) {
            is_last =
                stopped.wait_for(lock, stop, std::chrono::milliseconds(200), [&] { return stop.stop_requested(); });
            const std::string bar = fmt::format(
                "\r[{:<{}}] {}/{} sessions {}{}{}", std::string(width * progress.sessions / plan.sessions.size(), '#'),
                width, progress.sessions.load(), plan.sessions.size(), activity,
                progress.bytes == 0 ? "" : fmt::format(", {} MiB", progress.bytes >> 20), is_last ? "\n" : "");
            static_cast<void>(os::write_all(STDERR_FILENO, bar));
        }
    };
    const bool has_bar = isatty(STDERR_FILENO) == 1 && !plan.sessions.empty();
    const std::jthread drawer = has_bar ? std::jthread(draw) : std::jthread();
    return run({plan, static_cast<unsigned>(migration.threads), progress});
}

// One sentence for each place where the plan would give a project files that are not its own.
Result<Lines> find_conflicts(const Migration &migration, const Planned &planned) {
    Lines conflicts;
    for (const auto &[description, recipient] : TRY(find_foreign_trees(planned.plan, planned.site))) {
        conflicts.push_back(fmt::format("{}, and the map gives it to {}", description, recipient));
    }
    // The search for links would go through those trees, and take their files for the session's.
    if (!conflicts.empty()) {
        return conflicts;
    }
    migrate::Progress progress;
    return with_progress_bar(migration, planned.plan, progress, "searched",
                             [&](const migrate::Work &work) { return find_foreign_links(work, planned.site); });
}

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
int run_migration(const MigrateOptions &options, const migrate::Plan &plan, migrate::Progress &progress) {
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
    const auto problems = with_progress_bar(options, plan, progress, "copied", migrate::copy_sessions);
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
        auto lost = Json::array();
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
    if (const int status = options.is_dry_run ? success : run_migration(options, planned->plan, progress);
        status != success) {
        return status;
    }
    print_summary(options, planned->plan, progress);
    return success;
}

Result<Lines> verify_migration(const Migration &migration) {
    const Planned planned = TRY(read_plan(migration));
    const Lines conflicts = TRY(find_conflicts(migration, planned));
    migrate::Progress progress;
    Lines problems = TRY(with_progress_bar(migration, planned.plan, progress, "compared", migrate::compare_sessions));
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

void add_migrate(Command &program) {
    auto [command, options] =
        program.add("migrate", migrate_sessions, "Copy sessions into a directory for each project");
    command.json(options.json);
    options.folders.add_config_option(command);
    command.flag("--dry-run", options.is_dry_run, "Check and print the plan, and change nothing");
    command.flag("--accept-map", options.accepts_map, "Go on with a map that looks damaged");
    options.add_options(command)->required();
}

void add_verify(Command &program) {
    auto [command, migration] = program.add(
        "verify", verify, "Compare a migration with its source or, with no map, search the projects' roots");
    command.json(migration.json);
    migration.folders.add_config_option(command);
    migration.add_options(command);
}

} // namespace bulkhead::cli
