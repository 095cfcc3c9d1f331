// Asks the name service without waiting for it: LDAP hangs as storage does.
//
// An answer that takes more than a moment is pending. The lookup goes on, and the same question then gets its result.
#pragma once

#include "base/users.h"
#include "policy/format/project.h"

#include <chrono>
#include <future>

namespace bulkhead::daemon {

class NameService {
  public:
    Result<bool> is_member(const os::Credentials &who, const policy::Project &project);
    Result<os::User> find_user(uid_t uid);

  private:
    template <typename T> struct Lookup {
        std::chrono::steady_clock::time_point start;
        std::shared_future<T> answer;
    };
    template <typename T> using Lookups = std::map<std::string, Lookup<T>>; // by their question

    template <typename T>
    static Result<T> ask(Lookups<T> &lookups, const std::string &question, std::function<T()> look_up);

    Lookups<bool> memberships_;
    Lookups<os::User> users_;
};

} // namespace bulkhead::daemon
