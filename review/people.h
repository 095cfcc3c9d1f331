// The node's users, and which projects each works in. Each answer of a name service is kept.
#pragma once

#include "base/users.h"
#include "policy/format/project.h"

namespace bulkhead::review {

class People {
  public:
    using Person = const os::User *; // with all of its groups. It lasts as long as this object

    // Each is null for one that the password database lacks.
    Person named(const std::string &name); // or numbered
    Person with_id(uid_t uid) { return named(std::to_string(uid)); }

    Person known_as(const std::string &name); // asks no name service, so it finds only those that are listed or met

    // Those that the name services list. LDAP and its kin often list none.
    const std::vector<Person> &listed();

    // Those who may start the project's workloads, by `members` or by a Slurm account.
    std::vector<Person> users_of(const policy::Project &project);
    bool works_in(const os::User &user, const policy::Project &project);
    bool knows_accounts(); // whether sacctmgr answers

    // Whether the account is a person's, and not root's or a service's.
    static bool is_ordinary(uid_t uid);

  private:
    void list_all();
    const std::vector<std::string> &names_in_group(const std::string &group);

    std::map<std::string, os::User> users_; // by name
    std::map<std::string, Person> asked_;   // by name or number
    std::optional<std::vector<Person>> listed_;
    std::map<std::string, std::vector<std::string>> groups_; // the users' names, by the group's name or number
    std::map<uid_t, std::set<std::string>> group_names_;
    std::optional<Result<std::multimap<std::string, std::string>>> accounts_; // (account in lower case, user)
};

} // namespace bulkhead::review
