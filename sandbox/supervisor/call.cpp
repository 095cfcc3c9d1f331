#include "sandbox/supervisor/call.h"

#include "base/text.h"
#include "policy/decision/inquiry.h"
#include "sandbox/supervisor/lookup.h"
#include "sandbox/supervisor/state.h"

#include <sys/file.h>
#include <sys/ioctl.h>

namespace bulkhead::sandbox::supervisor {
namespace {

const char *access_of(Action action) {
    switch (action) {
    case Action::read:
        return "read";
    case Action::execute:
        return "execute";
    case Action::connect:
        return "connect";
    default:
        return "write";
    }
}

bool changes(Action action) {
    return action == Action::write || action >= Action::create;
}

} // namespace

unsigned State::inherited_rights(const struct stat &status) const {
    unsigned rights = 0;
    for (const InheritedFile &file : inherited) {
        rights |= file.device == status.st_dev && file.inode == status.st_ino ? file.rights : 0;
    }
    return rights;
}

bool Call::is_waiting() const {
    return ioctl(state.listener.get(), SECCOMP_IOCTL_NOTIF_ID_VALID, &id_) == 0;
}

void Call::begin_change() {
    if (!change_) {
        change_ = std::unique_lock(state.change_mutex);
    }
}

void Call::end_change() {
    if (std::exchange(holds_flock_, false)) {
        flock(state.record.lock(), LOCK_UN);
    }
    change_ = {};
}

policy::Verdict Call::ask(const policy::Question &question) const {
    return state.verdicts.ask(question);
}

Failure Call::refuse(const char *name, const policy::Question &question, const policy::Verdict &verdict) const {
    if (const std::scoped_lock lock(state.record_mutex); !state.record.is_full()) {
        const auto &owner = verdict.standing.owner;
        state.record.add({.project = state.plan.subject.project,
                          .owner_project = verdict.reason == BH_CROSS_PROJECT && owner ? owner->project : "",
                          .session = state.plan.spec.options.session,
                          .reason = std::string(policy::reason_name(verdict.reason)),
                          .operation = name,
                          .access = access_of(question.action),
                          .path = question.path,
                          .rule = verdict.reason == BH_UNDECLARED || verdict.rules.empty() ? "" : verdict.rules.front(),
                          .comm = std::string(trimmed(task.file("comm").value_or(""))),
                          .exe = task.link("exe"),
                          .pid = task.process().value_or(task.id())});
    }
    return error(verdict.error());
}

GitWrites *Call::git_at(const std::string &path) const {
    return state.plan.guards_git_at(path) ? &*state.git : nullptr;
}

Result<> Call::check(const char *name, const policy::Question &question) {
    if (const policy::Verdict verdict = ask(question); verdict.refuses()) {
        return refuse(name, question, verdict);
    }
    GitWrites *git =
        changes(question.action) ? git_at(question.new_path.empty() ? question.path : question.new_path) : nullptr;
    if (git == nullptr) {
        return {};
    }
    // Another sandbox in the same checkout could make a git directory of one in which this one opens a file.
    if (!holds_flock_ && git->guard.depends_on_disk(question) && flock(state.record.lock(), LOCK_EX) == 0) {
        holds_flock_ = true;
        return error(retry_call);
    }
    const policy::Verdict verdict = git->check(question);
    return verdict.refuses() ? refuse(name, question, verdict) : Result<>();
}

Result<> Call::check(const char *name, Action action, const Lookup &lookup) {
    for (std::string &path : TRY(paths_of(*this, lookup))) {
        TRY(check(name, {.action = action, .path = std::move(path), .type = lookup.type()}));
    }
    return {};
}

Result<long> Call::perform(const std::function<long()> &system_call) const {
    return state.domains.perform(task.id(), system_call);
}

Result<long> Call::perform_creation(const std::function<long()> &system_call) const {
    const mode_t mask = TRY(task.umask());
    return perform([&] {
        umask(mask); // each thread has its own
        return system_call();
    });
}

Result<long> Call::perform_blocking(const std::function<long()> &system_call) const {
    return perform([&] { return state.waits.perform(id_, task.id(), system_call); });
}

} // namespace bulkhead::sandbox::supervisor
