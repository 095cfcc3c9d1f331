#include "review/people.h"

#include "base/text.h"
#include "sandbox/checkout/output.h"
#include "sandbox/developer/program.h"

#include <grp.h>
#include <pwd.h>

#include <algorithm>

namespace bulkhead::review {
namespace {

constexpr uid_t first_ordinary_id = 1000;
// Distributions keep these for services, between systemd-homed's range and nobody.
constexpr uid_t first_reserved_id = 60514;
constexpr uid_t last_reserved_id = 65535;

std::vector<std::string> names_listed_in(const group &entry) {
    std::vector<std::string> names;
    for (char **name = entry.gr_mem; *name != nullptr; name++) {
        names.emplace_back(*name);
    }
    return names;
}

Result<std::multimap<std::string, std::string>> read_associations() {
    const std::string program = sandbox::find_program("sacctmgr");
    if (program.empty()) {
        return fail("there is no sacctmgr");
    }
    std::vector<std::string> variables;
    for (char **each = environ; *each != nullptr; each++) {
        variables.emplace_back(*each);
    }
    const std::string listing =
        TRY(sandbox::output_of({program, "-nP", "show", "associations", "format=account,user"}, "", variables));
    std::multimap<std::string, std::string> users;
    for (const std::string &line : split(listing, '\n')) {
        if (const std::vector<std::string> fields = split(line, '|'); fields.size() == 2) {
            users.emplace(in_lower_case(fields[0]), fields[1]);
        }
    }
    return users;
}

} // namespace

bool People::is_ordinary(uid_t uid) {
    return uid >= first_ordinary_id && (uid < first_reserved_id || uid > last_reserved_id);
}

People::Person People::named(const std::string &name) {
    const auto [asked, is_new] = asked_.try_emplace(name);
    if (auto user = is_new ? os::find_user(name).value_or(os::User()) : os::User(); !user.name.empty()) {
        user.credentials.groups = os::find_groups_of(user);
        asked->second = &users_.try_emplace(user.name, user).first->second;
    }
    return asked->second;
}

People::Person People::known_as(const std::string &name) {
    listed();
    const auto found = users_.find(name);
    return found != users_.end() ? &found->second : nullptr;
}

// One pass over each database, since a lookup by name reads a whole file.
void People::list_all() {
    listed_.emplace();
    std::multimap<gid_t, std::string> by_first_group;
    std::vector<os::User> found;
    setpwent();
    while (const passwd *entry = getpwent()) {
        found.push_back({{entry->pw_uid, entry->pw_gid}, entry->pw_name, entry->pw_dir});
        by_first_group.emplace(entry->pw_gid, entry->pw_name);
    }
    endpwent();
    std::map<std::string, std::vector<gid_t>> groups_of;
    setgrent();
    while (const group *entry = getgrent()) {
        std::vector<std::string> names = names_listed_in(*entry);
        for (auto [each, end] = by_first_group.equal_range(entry->gr_gid); each != end; ++each) {
            names.push_back(each->second);
        }
        for (const std::string &name : names) {
            groups_of[name].push_back(entry->gr_gid);
        }
        groups_.try_emplace(std::to_string(entry->gr_gid), names);
        groups_.try_emplace(entry->gr_name, std::move(names));
    }
    endgrent();
    for (os::User &user : found) {
        user.credentials.groups = groups_of[user.name];
        const Person person = &users_.try_emplace(user.name, user).first->second;
        asked_.try_emplace(user.name, person);
        asked_.try_emplace(std::to_string(user.credentials.uid), person);
        listed_->push_back(person);
    }
}

const std::vector<People::Person> &People::listed() {
    if (!listed_) {
        list_all();
    }
    return *listed_;
}

const std::vector<std::string> &People::names_in_group(const std::string &group) {
    listed();
    const auto [names, is_new] = groups_.try_emplace(group);
    if (is_new) {
        const auto id = to_integer<gid_t>(group);
        if (const struct group *entry = id ? getgrgid(*id) : getgrnam(group.c_str())) {
            names->second = names_listed_in(*entry);
        }
    }
    return names->second;
}

bool People::knows_accounts() {
    if (!accounts_) {
        accounts_ = read_associations();
    }
    return accounts_->has_value();
}

std::vector<People::Person> People::users_of(const policy::Project &project) {
    std::vector<std::string> names = project.users;
    for (const std::string &group : project.groups) {
        std::ranges::copy(names_in_group(group), std::back_inserter(names));
    }
    for (const std::string &account : project.match.slurm_accounts) {
        if (knows_accounts()) {
            for (auto [each, end] = (*accounts_)->equal_range(in_lower_case(account)); each != end; ++each) {
                names.push_back(each->second);
            }
        }
    }
    std::map<std::string_view, Person> sorted;
    for (const std::string &name : names) {
        listed();
        if (const Person person = named(name)) {
            sorted.emplace(person->name, person);
        }
    }
    std::vector<Person> users;
    std::ranges::transform(sorted, std::back_inserter(users), [](const auto &each) { return each.second; });
    return users;
}

bool People::works_in(const os::User &user, const policy::Project &project) {
    const auto [groups, is_new] = group_names_.try_emplace(user.credentials.uid);
    for (const gid_t id : is_new ? os::find_groups_of(user) : std::vector<gid_t>()) {
        const group *entry = getgrgid(id);
        groups->second.insert({std::to_string(id), entry != nullptr ? entry->gr_name : ""});
    }
    const auto is_user = [&](const std::string &name) {
        return name == user.name || name == std::to_string(user.credentials.uid);
    };
    const auto has_user = [&](const std::string &account) {
        if (!knows_accounts()) {
            return false;
        }
        const auto [first, end] = (*accounts_)->equal_range(in_lower_case(account));
        return std::any_of(first, end, [&](const auto &each) { return each.second == user.name; });
    };
    return user.credentials.uid == 0 || std::ranges::any_of(project.users, is_user) ||
           std::ranges::any_of(project.groups, [&, &own = groups->second](auto &name) { return own.contains(name); }) ||
           std::ranges::any_of(project.match.slurm_accounts, has_user);
}

} // namespace bulkhead::review
