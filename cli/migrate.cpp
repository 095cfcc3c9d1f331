#include "migrate/migrate.h"

#include "base/text.h"
#include "cli/config_change.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "migrate/survey.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

using Lines = std::vector<std::string>;

Result<migrate::Plan> read_plan(const Arguments &arguments) {
    const std::string text = TRY(os::read_file(arguments.map == "-" ? "/dev/stdin" : arguments.map));
    migrate::Plan plan =
        TRY(migrate::make_plan(arguments.source, arguments.target, TRY(migrate::parse_map(text, arguments.map))));
    if (!plan.missing.empty()) {
        notice(fmt::format("{} mapped sessions are not in {}, such as {}", plan.missing.size(), inert(plan.source()),
                           inert(plan.missing.front())));
    }
    return plan;
}

Result<policy::ConfigFiles> read_folder(const Arguments &arguments) {
    const std::string directory = config_directory(arguments);
    return std::filesystem::exists(directory) ? policy::read_config_files(directory) : policy::ConfigFiles{directory};
}

Result<Lines> with_bar(const Arguments &arguments, const migrate::Plan &plan, migrate::Progress &progress,
                       Result<Lines> (*run)(const migrate::Work &)) {
    constexpr size_t width = 30;
    const bool has_bar = isatty(STDERR_FILENO) == 1 && !plan.sessions.empty();
    const auto show = [&] {
        if (has_bar) {
            fmt::print(stderr, "\r[{:<{}}] {}/{} sessions, {} MiB",
                       std::string(width * progress.sessions / plan.sessions.size(), '#'), width,
                       progress.sessions.load(), plan.sessions.size(), progress.bytes >> 20);
        }
    };
    auto problems = run({plan, arguments.threads, progress, show});
    fmt::print(stderr, "{}", has_bar ? "\n" : "");
    return problems;
}

// Whatever can be refused is refused before anything is copied.
Result<> check_before_copy(const Arguments &arguments, const migrate::Plan &plan, const Edit &edit) {
    if (const Lines misplaced = TRY(misplaced_sessions(plan)); !misplaced.empty()) {
        return fail("an earlier run had another map; move or remove these:\n  {}", joined(misplaced, "\n  "));
    }
    policy::ConfigFiles files = TRY(read_folder(arguments));
    return try_edit(files, edit);
}

void print_summary(const Arguments &arguments, const migrate::Plan &plan, const migrate::Progress &progress) {
    Rows rows = {{"PROJECT", "SESSIONS", "TO"}};
    for (const auto &[project, size] : plan.sizes()) {
        rows.push_back({project, std::to_string(size), inert(plan.sessions_of(project))});
    }
    const uint64_t copied = progress.sessions - progress.skipped;
    if (arguments.json) {
        print_json({{"projects", plan.sizes()},
                    {"missing", plan.missing},
                    {"copied", copied},
                    {"skipped", progress.skipped.load()},
                    {"bytes", progress.bytes.load()}});
        return;
    }
    print_table(rows);
    fmt::print("{}\n", arguments.is_dry_run
                           ? "nothing was changed"
                           : fmt::format("{} sessions copied, {} were there already", copied, progress.skipped.load()));
}

Result<Lines> verify_migration(const Arguments &arguments) {
    const migrate::Plan plan = TRY(read_plan(arguments));
    migrate::Progress progress;
    Lines problems = TRY(with_bar(arguments, plan, progress, migrate::compare_sessions));
    const policy::ConfigFiles before = TRY(read_folder(arguments));
    if (policy::ConfigFiles files = before; !add_projects(plan, files) || files != before) {
        problems.push_back(inert(before.directory) + ": a project lacks its new root or its view");
    }
    return problems;
}

Result<Lines> verify_site(const Arguments &arguments) {
    return migrate::audit_site(TRY(policy::resolve_site(TRY(policy::load_config(config_directory(arguments))))));
}

} // namespace

int migrate_sessions(const Arguments &arguments) {
    const auto plan = read_plan(arguments);
    const Edit edit = [&](policy::ConfigFiles &files) { return add_projects(*plan, files); };
    if (const auto checked = plan ? check_before_copy(arguments, *plan, edit) : Failure(plan.error()); !checked) {
        return report(checked.error(), bad_input);
    }
    migrate::Progress progress;
    if (!arguments.is_dry_run) {
        const auto problems = with_bar(arguments, *plan, progress, migrate::copy_sessions);
        if (!problems || !problems->empty()) {
            std::ranges::for_each(problems ? *problems : Lines{problems.error().message}, notice);
            return report({"the migration is not finished; the same command goes on from here"}, failure);
        }
        if (const int status = change_config(arguments, edit); status != success) {
            return status;
        }
    }
    print_summary(arguments, *plan, progress);
    return success;
}

int verify(const Arguments &arguments) {
    const auto problems = arguments.map.empty() ? verify_site(arguments) : verify_migration(arguments);
    if (!problems) {
        return report(problems.error(), bad_input);
    }
    if (arguments.json) {
        print_json({{"passed", problems->empty()}, {"problems", *problems}});
    } else {
        fmt::print("{}\n", problems->empty() ? "passed" : joined(*problems, "\n"));
    }
    return problems->empty() ? success : failure;
}

} // namespace bulkhead::cli
