#include "migrate/plan.h"

#include "base/text.h"
#include "migrate/entry.h"
#include "migrate/ownership.h"
#include "site/resolve.h"

#include <algorithm>

namespace bulkhead::migrate {

std::map<std::string, size_t> Plan::sizes() const {
    std::map<std::string, size_t> sizes;
    for (const auto &[session, project] : sessions) {
        sizes[project]++;
    }
    return sizes;
}

Result<Plan> make_plan(const std::string &from, const std::string &to, const SessionMap &map, const site::Site &site) {
    const auto real = [](const std::string &path) {
        return site::resolve(std::filesystem::absolute(path).native()).path;
    };
    Plan plan{real(from), real(to)};
    const policy::Mounts mounts(site.mounts);
    for (const std::string &session : TRY(Entry{AT_FDCWD, plan.source()}.names())) {
        const std::string path = child_of(plan.source(), session);
        if (const std::string target = Entry{AT_FDCWD, path}.link_target().value_or("/");
            target.ends_with("/sessions/" + session) && parent_of(parent_of(parent_of(target))) == plan.to) {
            plan.linked.insert(session);
            continue;
        }
        if (session.starts_with(unfinished)) {
            return fail("{}: names that begin with {} are reserved for unfinished copies; rename or remove it",
                        quote(path), unfinished);
        }
        const std::string owner = owner_of(real(path), mounts, site.owners).value_or(policy::Owners::Root()).project;
        const std::string mapped = map.contains(session) ? map.at(session) : "";
        if (owner.empty() && !map.contains(session)) {
            plan.unmapped.push_back(session);
        }
        const std::string &project = mapped.empty() ? owner : mapped;
        plan.sessions[session] = project.empty() ? orphans : project;
    }
    for (const auto &[session, project] : map) {
        if (!plan.sessions.contains(session) && !plan.linked.contains(session)) {
            plan.missing.push_back(session);
        }
    }
    for (const auto &[project, size] : plan.sizes()) {
        if (const std::string root = real(plan.root_of(project));
            is_within(root, plan.source()) || is_within(plan.source(), root)) {
            return fail("{} overlaps the source, {}", quote(plan.root_of(project)), quote(plan.source()));
        }
    }
    return plan;
}

Result<std::vector<std::string>> misplaced_sessions(const Plan &plan) {
    std::vector<std::string> found;
    for (const std::string &project : Entry{AT_FDCWD, plan.to}.names().value_or(std::vector<std::string>())) {
        const auto sessions = Entry{AT_FDCWD, plan.sessions_of(project)}.names();
        if (plan.sessions_of(project) == plan.source() ||
            (!sessions &&
             (sessions.error().code == ENOENT || sessions.error().code == ENOTDIR || project == "lost+found"))) {
            continue;
        }
        for (const std::string &session : TRY(Result<std::vector<std::string>>(sessions))) {
            if (const auto planned =
                    plan.sessions.find(session.substr(session.starts_with(unfinished) ? unfinished.size() : 0));
                planned != plan.sessions.end() && planned->second != project) {
                found.push_back(fmt::format("{}: belongs to project {}",
                                            quote(plan.sessions_of(project) + "/" + session), planned->second));
            }
        }
    }
    return found;
}

} // namespace bulkhead::migrate
