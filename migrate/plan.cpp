#include "migrate/plan.h"

#include "base/text.h"
#include "migrate/entry.h"
#include "migrate/ownership.h"

#include <utf8proc.h>

namespace bulkhead::migrate {
namespace {

// A name that is not UTF-8 has no other form.
std::string folded(const std::string &name) {
    const std::unique_ptr<utf8proc_uint8_t, decltype(&free)> result(
        utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t *>(name.c_str())), free);
    return result ? reinterpret_cast<const char *>(result.get()) : name;
}

// Two Unicode forms look alike on a terminal, so the bytes of a name that is not ASCII are shown too.
std::string quote_bytes(const std::string &name) {
    std::string escaped;
    for (const unsigned char byte : name) {
        escaped += byte < 0x80 ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
    }
    return escaped == name ? quote(name) : fmt::format("{} ({})", quote(name), quote(escaped));
}

} // namespace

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

Result<> check_project_names(const Plan &plan, const policy::Config &config) {
    std::map<std::string, std::string> seen; // by folded name: the name, and where it comes from
    for (const auto &[name, project] : config.projects) {
        seen.emplace(folded(name), fmt::format("{} at {}", quote_bytes(name), project.origin));
    }
    std::set<std::string_view> created;
    for (const auto &[session, project] : plan.sessions) {
        if (config.projects.contains(project) || !created.insert(project).second) {
            continue;
        }
        const std::string described = fmt::format("{} for the session {}", quote_bytes(project), quote(session));
        if (const auto [first, is_new] = seen.emplace(folded(project), described); !is_new) {
            return fail("two projects differ only in letter case or Unicode form: {}, and {}; use one spelling in the "
                        "map, or create both projects first",
                        first->second, described);
        }
    }
    return {};
}

std::vector<std::string> misspelled_sessions(const Plan &plan, const SessionMap &map) {
    std::map<std::string, std::string> rows; // by folded name
    for (const std::string &row : plan.missing) {
        if (!map.at(row).empty()) {
            rows.emplace(folded(row), row);
        }
    }
    std::vector<std::string> found;
    for (const auto &[session, project] : plan.sessions) {
        const auto row = rows.empty() ? rows.end() : rows.find(folded(session));
        if (row != rows.end() && map.at(row->second) != project) {
            found.push_back(fmt::format("the row {} for project {} matches no session, and differs only in letter case "
                                        "or Unicode form from the session {}, which goes to {}",
                                        quote_bytes(row->second), map.at(row->second), quote_bytes(session), project));
        }
    }
    return found;
}

} // namespace bulkhead::migrate
