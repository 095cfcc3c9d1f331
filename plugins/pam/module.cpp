// The PAM session module. Under `logins: guarded` it moves an ordinary user's session into a cgroup that the kernel
// guards from its mkdir on. It never asks the agent, so logins go on while that is down.
#include "base/cgroups.h"
#include "base/logins.h"
#include "base/path.h"
#include "base/text.h"

#include <security/pam_ext.h>
#include <security/pam_modules.h>
#include <security/pam_modutil.h>
#include <sys/stat.h>
#include <syslog.h>

#include <span>
#include <thread>

namespace bulkhead::pam {
namespace {

struct Arguments {
    std::string state_directory = "/var/lib/bulkhead";
    std::chrono::seconds wait{30};
};

Result<Arguments> parse_arguments(std::span<const char *> words) {
    Arguments arguments;
    for (const std::string_view word : words) {
        const std::string_view value = word.substr(word.find('=') + 1);
        if (word.starts_with("wait=")) {
            arguments.wait = TRY(parse_duration(value));
        } else if (word.starts_with("state_dir=")) {
            arguments.state_directory = value;
        } else {
            return fail("unknown argument {}; the only ones are like wait=30s and state_dir=/var/lib/bulkhead",
                        quote(word));
        }
    }
    return arguments;
}

// The agent's state is closed to a caller that is confined already, and to one that is not root and so has no user to
// change to.
Result<bool> must_guard(const std::string &state_directory) {
    const auto file = os::open_file(child_of(state_directory, os::guarded_logins_file), O_RDONLY);
    if (file || file.error().code == ENOENT || file.error().code == EACCES) {
        return file.has_value();
    }
    return Failure(file.error());
}

// The new cgroup lies beneath the session's own, so that its service's limits and clean-up hold.
Result<> enter_login_cgroup(uid_t user) {
    const std::string own = TRY(os::cgroup_of_process(0));
    if (os::is_in_login_cgroup(own) || own.find("slurmstepd.scope/") != std::string::npos) { // a job has adopted it
        return {};
    }
    const std::string path = child_of(own, os::login_cgroup_name(user));
    if (!os::is_in_login_cgroup(path)) {
        return fail("its cgroup {} lies too deep", quote(own));
    }
    auto cgroups = TRY(os::MountedCgroups::find(TRY(os::read_mounts())));
    if (mkdir((cgroups.mount_point() + path).c_str(), 0755) != 0 && errno != EEXIST) {
        return fail_errno("cannot make the cgroup {}", quote(path));
    }
    return cgroups.add_process(TRY(cgroups.open(path)), getpid());
}

Result<> wait_for_enforcement(std::chrono::seconds timeout) {
    for (const auto deadline = std::chrono::steady_clock::now() + timeout; !os::has_enforcement_mark();) {
        if (std::chrono::steady_clock::now() >= deadline) {
            return fail("bulkhead's agent has not started on this node; root can log in, and see `bulkhead doctor`");
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
    }
    return {};
}

Result<> guard_session(uid_t user, std::span<const char *> words) {
    const Arguments arguments = TRY(parse_arguments(words));
    if (!TRY(must_guard(arguments.state_directory))) {
        return {};
    }
    TRY(wait_for_enforcement(arguments.wait));
    return enter_login_cgroup(user);
}

} // namespace
} // namespace bulkhead::pam

extern "C" {

int pam_sm_open_session(pam_handle_t *pamh, int /*flags*/, int argc, const char **argv) {
    const char *name = nullptr;
    const passwd *user = pam_get_user(pamh, &name, nullptr) == PAM_SUCCESS ? pam_modutil_getpwnam(pamh, name) : nullptr;
    if (user == nullptr || user->pw_uid == 0) {
        return user != nullptr ? PAM_SUCCESS : PAM_USER_UNKNOWN;
    }
    const auto guarded = bulkhead::pam::guard_session(user->pw_uid, std::span(argv, argc));
    if (!guarded) {
        const std::string text = "the login cannot be guarded, so it is refused: " + guarded.error().message;
        pam_syslog(pamh, LOG_ERR, "%s", text.c_str());
        pam_error(pamh, "bulkhead: %s", text.c_str());
    }
    return guarded ? PAM_SUCCESS : PAM_SESSION_ERR;
}

int pam_sm_close_session(pam_handle_t * /*pamh*/, int /*flags*/, int /*argc*/, const char ** /*argv*/) {
    return PAM_SUCCESS;
}
}
