// One system call of the workload's, while the supervisor handles it.
#pragma once

#include "policy/decision/decide.h"
#include "sandbox/supervisor/syscalls.h"
#include "sandbox/supervisor/task.h"

#include <mutex>

namespace bulkhead::sandbox::supervisor {

class GitWrites;
struct Lookup;
struct State;

struct Response {
    long value = 0;
    os::Fd file; // instead, for the workload to get
    bool closes_on_exec = false;
    // Instead, the kernel makes the call. By then the workload may have changed what its arguments point to, so this is
    // only for a call that Landlock keeps from the supervised trees, or that gives nothing away.
    bool proceeds = false;
};

inline Response proceed() {
    return {.proceeds = true};
}

inline constexpr int retry_call = 4096; // not an errno: a handler returns it to be run again

class Call {
  public:
    Call(State &shared, const seccomp_notif &notification, Operation what, const Arguments &values)
        : state(shared), task(static_cast<pid_t>(notification.pid)), operation(what), arguments(values),
          id_(notification.id) {}
    Call(const Call &) = delete;
    Call &operator=(const Call &) = delete;
    ~Call() { end_change(); }

    State &state;
    const Task task;
    Operation operation;
    Arguments arguments;

    [[nodiscard]] int number(size_t index) const { return static_cast<int>(arguments.at(index)); }
    [[nodiscard]] bool is_waiting() const;

    // From before the lookup until after the change, no other call changes a name.
    void begin_change();
    void end_change();

    // Each calls decide() and then the git guard, and records a refusal. `name` is the operation's, in a record.
    Result<> check(const char *name, const policy::Question &question);
    Result<> check(const char *name, policy::Action action, const Lookup &lookup);
    [[nodiscard]] policy::Verdict ask(const policy::Question &question) const; // the decision alone
    Failure refuse(const char *name, const policy::Question &question, const policy::Verdict &verdict) const;
    // The git guard, or null where it does not apply.
    [[nodiscard]] GitWrites *git_at(const std::string &path) const;

    // Makes a system call under the Landlock rules that the task has given itself.
    Result<long> perform(const std::function<long()> &system_call) const;
    // The same, with the task's umask.
    Result<long> perform_creation(const std::function<long()> &system_call) const;
    // The same, for one that may wait for ever. A signal to the task interrupts it.
    Result<long> perform_blocking(const std::function<long()> &system_call) const;

  private:
    uint64_t id_;
    std::unique_lock<std::mutex> change_;
    bool holds_flock_ = false;
};

// The handlers.
Result<Response> open_file(Call &call);
Result<Response> check_access(Call &call);
Result<Response> check_execution(Call &call);
Result<Response> check_mapping(Call &call);
Result<Response> make_name(Call &call);
Result<Response> remove_name(Call &call);
Result<Response> link_file(Call &call);
Result<Response> rename_file(Call &call);
Result<Response> change_metadata(Call &call);
Result<Response> get_xattr(Call &call);
Result<Response> add_watch(Call &call);
Result<Response> control_file(Call &call);
Result<Response> use_socket(Call &call);

} // namespace bulkhead::sandbox::supervisor
