#include "migrate/plan.h"

#include "base/text.h"
#include "migrate/entry.h"
#include "policy/folder/project_edit.h"
#include "policy/folder/resolve.h"

#include <algorithm>

namespace bulkhead::migrate {

std::map<std::string, size_t> Plan::sizes() const {
    std::map<std::string, size_t> sizes;
    for (const auto &[session, project] : sessions) {
        sizes[project]++;
    }
    return sizes;
}

Result<Plan> make_plan(const std::string &from, const std::string &to, const SessionMap &map) {
    const auto real = [](const std::string &path) {
        return policy::resolve(std::filesystem::absolute(path).native()).path;
    };
    Plan plan{real(from), real(to)};
    for (const std::string &session : TRY(Entry{AT_FDCWD, plan.source()}.names())) {
        const auto found = map.find(session);
        plan.sessions[session] = found == map.end() || found->second.empty() ? orphans : found->second;
    }
    for (const auto &[session, project] : map) {
        if (!plan.sessions.contains(session)) {
            plan.missing.push_back(session);
        }
    }
    for (const auto &[project, size] : plan.sizes()) {
        if (const std::string root = real(plan.root_of(project));
            is_within(root, plan.source()) || is_within(plan.source(), root)) {
            return fail("{} overlaps the source, {}", inert(plan.root_of(project)), inert(plan.source()));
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
            if (const auto planned = plan.sessions.find(session);
                planned != plan.sessions.end() && planned->second != project) {
                found.push_back(fmt::format("{}: belongs to project {}",
                                            inert(plan.sessions_of(project) + "/" + session), planned->second));
            }
        }
    }
    return found;
}

Result<> add_projects(const Plan &plan, policy::ConfigFiles &files) {
    const policy::Config config = TRY(policy::parse_config(files));
    for (const auto &[name, size] : plan.sizes()) {
        const std::string view = fmt::format("view:\n  - source: {}\n    target: {}\n",
                                             yaml_scalar(plan.sessions_of(name)), yaml_scalar(plan.source()));
        const auto found = config.projects.find(name);
        if (found == config.projects.end()) {
            files.texts[policy::unused_name(files, name)] = fmt::format(
                "version: 1\nname: {}\nroots:\n  - {}\n{}", yaml_scalar(name), yaml_scalar(plan.root_of(name)), view);
            continue;
        }
        const auto &views = found->second.views;
        const auto is_ours = [&, &name = name](const policy::View &each) {
            return each.source == plan.sessions_of(name) && each.target == plan.source();
        };
        const bool has_view = std::ranges::any_of(views, is_ours);
        if (has_view && std::ranges::count(found->second.roots, plan.root_of(name), &policy::Entry::path) != 0) {
            continue;
        }
        const std::string file = TRY(policy::add_root(files, name, plan.root_of(name)));
        std::string &text = files.texts.at(file);
        text += has_view ? "" : (text.ends_with('\n') ? "" : "\n") + view;
        const auto document = policy::parse_yaml(text, file);
        if (!document || !policy::parse_project(*document)) {
            return fail("{}: cannot add a view to this file; add it by hand:\n{}", found->second.origin, view);
        }
    }
    return {};
}

} // namespace bulkhead::migrate
