#include "migrate/similar_names.h"

#include "base/text.h"

#include <utf8proc.h>

#include <algorithm>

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
