#include "migrate/migrate.h"

#include "base/text.h"
#include "migrate/compare.h"

#include <sys/file.h>

#include <algorithm>
#include <future>

namespace bulkhead::migrate {
namespace {

// Opens `target`. A missing one is made under a temporary name, given the model's owner and mode, and renamed.
Result<os::Fd> directory_like(const Entry &model, const Entry &target) {
    if (!target.status()) {
        const Entry staged{target.directory, std::string(unfinished) + "directory", target.full_path};
        TRY(staged.remove_tree());
        TRY(staged.expect(mkdirat(staged.directory, staged.name.c_str(), 0700), "make"));
        struct stat status = TRY(model.status());
        if (geteuid() != 0) {
            status.st_uid = status.st_gid = -1;
            status.st_mode |= S_IRWXU;
        }
        TRY(staged.set_metadata(status, TRY(model.attributes())));
        TRY(target.expect(renameat(staged.directory, staged.name.c_str(), target.directory, target.name.c_str()),
                          "make"));
    }
    return target.open(O_DIRECTORY);
}

Copier copier_for(const Work &work, const os::Fd &root, const std::string &project) {
    return {Entry{.full_path = work.plan.root_of(project)}.child(root, std::string(unfinished) + "links"),
            work.progress.bytes, work.progress.losses, work.plan.source()};
}

Result<> copy_session(const Work &work, const Entry &source, const std::string &project) {
    const os::Fd root = TRY(Entry{AT_FDCWD, work.plan.root_of(project)}.open(O_DIRECTORY));
    const Entry sessions{root.get(), "sessions", work.plan.sessions_of(project)};
    const os::Fd opened = TRY(sessions.open(O_DIRECTORY));
    const Entry target = sessions.child(opened, source.name);
    if (target.status()) {
        work.progress.skipped++;
        return {};
    }
    const Entry staged{opened.get(), std::string(unfinished) + source.name, target.full_path};
    TRY(copier_for(work, root, project).copy(source, staged));
    TRY(target.sync_filesystem(opened));
    return target.expect(renameat(opened.get(), staged.name.c_str(), opened.get(), target.name.c_str()), "finish");
}

Result<> sync_project(const Plan &plan, const std::string &project) {
    const Entry sessions{AT_FDCWD, plan.sessions_of(project)};
    return sessions.sync_filesystem(TRY(sessions.open(O_DIRECTORY)));
}

Result<> finish_project(const Work &work, const std::string &project) {
    const os::Fd root = TRY(Entry{AT_FDCWD, work.plan.root_of(project)}.open(O_DIRECTORY));
    const Copier copier = copier_for(work, root, project);
    TRY(copier.count_split_links());
    TRY(copier.links.remove_tree());
    return sync_project(work.plan, project);
}

} // namespace

std::vector<std::string> for_each_session(const Work &work, const Step &step) {
    os::allow_many_descriptors();
    std::mutex mutex;
    auto next = work.plan.sessions.begin();
    std::vector<std::string> problems;
    const auto worker = [&] {
        for (std::unique_lock lock(mutex); next != work.plan.sessions.end();) {
            const auto &[session, project] = *next++;
            lock.unlock();
            const auto done = step(session, project);
            work.progress.sessions++;
            lock.lock();
            if (!done) {
                problems.push_back(done.error().message);
                next = done.error().code == ENOSPC ? work.plan.sessions.end() : next;
            }
        }
    };
    std::vector<std::future<void>> others(work.threads - 1);
    std::ranges::generate(others, [&] { return std::async(std::launch::async, worker); });
    worker();
    std::ranges::for_each(others, &std::future<void>::get);
    std::ranges::sort(problems);
    return problems;
}

Result<> make_directories(const Plan &plan) {
    const Entry top{AT_FDCWD, plan.to};
    const os::Fd to = TRY(top.open(O_DIRECTORY));
    for (const auto &[project, size] : plan.sizes()) {
        const Entry root = top.child(to, project);
        TRY(directory_like({AT_FDCWD, plan.source()},
                           root.child(TRY(directory_like({AT_FDCWD, plan.from}, root)), "sessions")));
    }
    return {};
}

Result<os::Fd> prepare_target(const Plan &plan) {
    std::error_code error;
    if (std::filesystem::create_directories(plan.to, error); error) {
        return fail_with(error.value(), "cannot make {}", quote(plan.to));
    }
    os::Fd to = TRY(Entry{AT_FDCWD, plan.to}.open(O_DIRECTORY));
    if (flock(to.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        return fail("another migration to {} is running", quote(plan.to));
    }
    TRY(make_directories(plan));
    return to;
}

Result<std::vector<std::string>> copy_sessions(const Work &work) {
    const Plan &plan = work.plan;
    // Before the target's directories became roots, a workload that may write the volume could have replaced it.
    if (const site::Resolved to = site::resolve(plan.to); !to.links.empty()) {
        return fail("{} has become a symlink", quote(to.links.front()));
    }
    const Entry source{AT_FDCWD, plan.source()};
    const os::Fd from = TRY(source.open(O_DIRECTORY));
    auto problems = for_each_session(work, [&](const std::string &session, const std::string &project) {
        return copy_session(work, source.child(from, session), project);
    });
    if (problems.empty()) {
        for (const auto &[project, size] : plan.sizes()) {
            TRY(finish_project(work, project));
        }
    }
    return problems;
}

Result<std::vector<std::string>> compare_sessions(const Work &work) {
    const Plan &plan = work.plan;
    std::vector<std::string> problems = TRY(misplaced_sessions(plan));
    std::map<std::string, Comparer> comparers;
    for (const auto &[project, size] : plan.sizes()) {
        comparers.try_emplace(project, work.progress.bytes);
        // Only clean pages can be dropped from the cache. The sessions of a missing directory are reported below.
        if (const auto synced = sync_project(plan, project); !synced && synced.error().code != ENOENT) {
            problems.push_back(synced.error().message);
        }
        for (const std::string &name :
             Entry{AT_FDCWD, plan.sessions_of(project)}.names().value_or(std::vector<std::string>())) {
            if (!plan.sessions.contains(name) && !plan.linked.contains(name)) {
                problems.push_back(quote(plan.sessions_of(project) + "/" + name) + ": is not in the source");
            }
        }
    }
    const auto differences = for_each_session(work, [&](const std::string &session, const std::string &project) {
        return comparers.at(project).compare({AT_FDCWD, plan.source() + "/" + session},
                                             {AT_FDCWD, plan.sessions_of(project) + "/" + session});
    });
    problems.insert(problems.end(), differences.begin(), differences.end());
    return problems;
}

} // namespace bulkhead::migrate
