#include "agent/projects/name_service.h"

#include "base/text.h"

#include <algorithm>
#include <thread>

namespace bulkhead::daemon {
namespace {

constexpr auto lookup_moment = std::chrono::milliseconds(50);
constexpr auto answer_lifetime = std::chrono::seconds(30); // for one that nobody came back for
constexpr size_t max_lookups = 256;

bool is_number(const std::string &name) {
    return name.find_first_not_of("0123456789") == std::string::npos;
}

} // namespace

template <typename T>
Result<T> NameService::ask(Lookups<T> &lookups, const std::string &question, std::function<T()> look_up) {
    const auto now = std::chrono::steady_clock::now();
    const auto is_ready = [](const Lookup<T> &lookup, std::chrono::milliseconds timeout = {}) {
        return lookup.answer.wait_for(timeout) == std::future_status::ready;
    };
    std::erase_if(lookups,
                  [&](const auto &each) { return each.second.start + answer_lifetime < now && is_ready(each.second); });
    if (!lookups.contains(question) && lookups.size() < max_lookups) {
        std::packaged_task<T()> task(std::move(look_up));
        lookups[question] = {now, task.get_future()};
        std::thread(std::move(task)).detach();
        is_ready(lookups[question], lookup_moment);
    }
    const auto found = lookups.find(question);
    if (found == lookups.end() || !is_ready(found->second)) {
        return pending("the name service does not answer");
    }
    return lookups.extract(found).mapped().answer.get();
}

Result<bool> NameService::is_member(const os::Credentials &who, const policy::Project &project) {
    std::vector<std::string> users;
    std::vector<std::string> groups;
    std::ranges::copy_if(project.users, std::back_inserter(users), is_number);
    std::ranges::copy_if(project.groups, std::back_inserter(groups), is_number);
    if (os::is_member(who, users, groups)) { // root and numbers need no lookup
        return true;
    }
    std::string question =
        fmt::format("{}\n{}\n{} {}", joined(project.users, "\t"), joined(project.groups, "\t"), who.uid, who.gid);
    for (const gid_t group : who.groups) {
        question += fmt::format(" {}", group);
    }
    return ask<bool>(memberships_, question, [who, users = project.users, groups = project.groups] {
        return os::is_member(who, users, groups);
    });
}

Result<os::User> NameService::find_user(uid_t uid) {
    const std::string number = std::to_string(uid);
    return ask<os::User>(users_, number, [number] { return os::find_user(number).value_or(os::User()); });
}

} // namespace bulkhead::daemon
