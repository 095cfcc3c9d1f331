#include "cli/migration.h"

#include "base/fd.h"
#include "base/text.h"
#include "cli/output.h"
#include "config/files.h"
#include "migrate/hard_links.h"
#include "migrate/ownership.h"

#include <condition_variable>
#include <thread>

namespace bulkhead::cli {
namespace {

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

} // namespace

Option Migration::add_options(Command &command) {
    Option from = command.text("--from", source, "DIR", "The shared volume, which holds sessions/");
    const Option to = command.text("--to", target, "DIR", "Holds a directory for each project").needs(from);
    from.needs(command.text("--map", map, "FILE", "A CSV of session_id,project_id").needs(to));
    command.number("--jobs", threads, "N", "Sessions at a time [8]").between(1, 256);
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

Result<Lines> find_conflicts(const Migration &migration, const Planned &planned) {
    Lines conflicts;
    for (const auto &[description, taker] : TRY(find_foreign_trees(planned.plan, planned.site))) {
        conflicts.push_back(fmt::format("{}, and the map gives it to {}", description, taker));
    }
    // The search for links would go through those trees, and take their files for the session's.
    if (!conflicts.empty()) {
        return conflicts;
    }
    migrate::Progress progress;
    return with_bar(migration, planned.plan, progress, "searched",
                    [&](const migrate::Work &work) { return find_foreign_links(work, planned.site); });
}

Result<Lines> with_bar(const Migration &migration, const migrate::Plan &plan, migrate::Progress &progress,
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

} // namespace bulkhead::cli
