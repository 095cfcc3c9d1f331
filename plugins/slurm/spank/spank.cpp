// The SPANK plugin. slurmstepd has the agent bind the step, and each task refuses to execute unless
// that worked. Only the task fails: an error in slurmstepd itself would drain the node.
#include "base/cgroups.h"
#include "base/text.h"
#include "sandbox/launch.h"

#include <slurm/slurm.h>
#include <sys/mman.h>
extern "C" { // Slurm 22.05 declares the callbacks without it
#include <slurm/spank.h>
}

#include <climits>
#include <filesystem>
#include <span>
#include <thread>

namespace bulkhead::slurm {
namespace {

using std::chrono::steady_clock;

constexpr const char *policy_variable = "BULKHEAD_JOB_POLICY";

// In shared memory: the tasks are forked before they are bound.
struct Outcome {
    bool is_bound;
    std::array<char, 256> project;
    std::array<char, 2048> error;
    std::array<char, PATH_MAX> cgroup; // of the step's tasks
};

Outcome *outcome = nullptr;
std::string policy_file;

template <size_t Size> void store(std::array<char, Size> &field, const std::string &text) {
    field.at(text.copy(field.data(), Size - 1)) = 0;
}

template <typename T> T item(spank_t handle, spank_item_t name) {
    T value{};
    spank_get_item(handle, name, &value);
    return value;
}

Result<std::chrono::seconds> timeout_of(std::span<char *> arguments) {
    std::chrono::seconds timeout(30);
    for (const std::string_view argument : arguments) {
        if (!argument.starts_with("wait=")) {
            return fail("plugstack.conf: unknown argument {}; the only one is like wait=30s", quote(argument));
        }
        timeout = TRY(parse_duration(argument.substr(5)));
    }
    return timeout;
}

// Retries an error that has a code, since the agent or slurmctld may be restarting.
template <typename Ask> auto retry_until(steady_clock::time_point deadline, Ask ask) {
    auto answer = ask();
    if (!answer && answer.error().code != 0) {
        slurm_info("bulkhead: waiting: %s", answer.error().message.c_str());
    }
    while (!answer && answer.error().code != 0 && steady_clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
        answer = ask();
    }
    return answer;
}

int load_job(job_info_msg_t **answer, uint32_t job) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
    const slurm_step_id_t id{.sluid = 0, .job_id = job, .step_het_comp = NO_VAL, .step_id = NO_VAL};
#else
    const uint32_t id = job;
#endif
    return slurm_load_job(answer, id, SHOW_ALL | SHOW_LOCAL);
}

// Asks slurmctld, since the user controls the job's environment.
Result<std::string> account_of(uint32_t job) {
    job_info_msg_t *answer = nullptr;
    if (load_job(&answer, job) != SLURM_SUCCESS) {
        const int code = errno;
        return fail_as(code == ESLURM_INVALID_JOB_ID ? 0 : EAGAIN, "slurmctld does not give the job's account: {}",
                       slurm_strerror(code));
    }
    const std::unique_ptr<job_info_msg_t, void (*)(job_info_msg_t *)> owner(answer, slurm_free_job_info_msg);
    for (const slurm_job_info_t &record : std::span(answer->job_array, answer->record_count)) {
        if (record.job_id == job) { // the answer also has the rest of an array or a heterogeneous job
            return record.account != nullptr ? record.account : "";
        }
    }
    return fail("slurmctld does not know the job");
}

void add_step_files(spank_t handle, api::JobRequest &request) {
    int count = 0;
    char **words = nullptr;
    spank_get_item(handle, S_JOB_ARGV, &count, &words);
    if (item<uint32_t>(handle, S_JOB_STEPID) == SLURM_BATCH_SCRIPT && count > 0) {
        request.read_only.emplace_back(words[0]); // Slurm's copy of the script
    }
    // Slurm's PMIx plugin sets this in slurmstepd's own environment.
    if (const char *directory = getenv("PMIX_SERVER_TMPDIR")) {
        request.read_write.emplace_back(directory);
    }
}

Result<> bind_step(spank_t handle, std::span<char *> arguments, bool has_tasks) {
    const auto deadline = steady_clock::now() + TRY(timeout_of(arguments));
    const auto job = item<uint32_t>(handle, S_JOB_ID);
    api::JobRequest request{.job = std::to_string(job),
                            .uid = item<uid_t>(handle, S_JOB_UID),
                            .has_tasks = has_tasks,
                            .is_extern = item<uint32_t>(handle, S_JOB_STEPID) == SLURM_EXTERN_CONT};
    add_step_files(handle, request);
    const auto ask = [&] { return api::ask(request); };
    api::JobInfo answer = TRY(retry_until(deadline, ask));
    if (answer.needs_account) {
        request.account = TRY(retry_until(deadline, [&] { return account_of(job); }));
        request.has_account = true;
        answer = TRY(retry_until(deadline, ask));
    }
    store(outcome->project, answer.project);
    if (!has_tasks) { // later, this may run among the job's own mounts
        store(outcome->cgroup, child_of(parent_of(TRY(os::cgroup_of_process(0))), "user"));
    }
    outcome->is_bound = has_tasks;
    return {};
}

void try_to_bind(spank_t handle, std::span<char *> arguments, bool has_tasks) {
    if (outcome == nullptr || outcome->is_bound || outcome->error[0] != 0) {
        return;
    }
    if (const auto bound = bind_step(handle, arguments, has_tasks); !bound) {
        store(outcome->error, bound.error().message);
        slurm_info("bulkhead: job %u is refused: %s", item<uint32_t>(handle, S_JOB_ID), outcome->error.data());
    }
}

// The steps that a narrowed job starts inherit its policy through their environment.
Result<> narrow(spank_t handle) {
    std::array<char, PATH_MAX> inherited{};
    spank_getenv(handle, policy_variable, inherited.data(), inherited.size());
    if (policy_file.empty() && inherited[0] == 0) {
        return {};
    }
    std::error_code reported_by_open;
    const std::string file =
        std::filesystem::absolute(policy_file.empty() ? inherited.data() : policy_file, reported_by_open);
    spank_setenv(handle, policy_variable, file.c_str(), 1);
    TRY(sandbox::confine_self({.policy_file = file, .user = "self", .layers = {"bpf"}, .is_job_step = true},
                              [](std::string_view note) { fmt::print(stderr, "bulkhead: {}\n", note); }));
    return {};
}

Result<> admit_task(spank_t handle) {
    if (outcome == nullptr || !outcome->is_bound) {
        return fail("{}", outcome != nullptr ? outcome->error.data() : "slurmstepd is out of memory");
    }
    if (!is_within(TRY(os::cgroup_of_process(0)), outcome->cgroup.data())) {
        return fail("the task is not in its step's cgroup; set ProctrackType=proctrack/cgroup");
    }
    if (outcome->project[0] != 0) {
        spank_setenv(handle, "BULKHEAD_PROJECT", outcome->project.data(), 1);
    } else {
        spank_unsetenv(handle, "BULKHEAD_PROJECT");
    }
    return narrow(handle);
}

int set_policy_file(int /*value*/, const char *file, int /*is_remote*/) {
    policy_file = file != nullptr ? file : "";
    if (policy_file.empty()) { // most often an unset shell variable
        slurm_error("--bulkhead-policy needs a file");
    }
    return policy_file.empty() ? -1 : 0;
}

} // namespace
} // namespace bulkhead::slurm

using namespace bulkhead::slurm;

extern "C" {

extern const char plugin_name[], plugin_type[];
extern const unsigned plugin_version, spank_plugin_version;
SPANK_PLUGIN(bulkhead, 1)

int slurm_spank_init(spank_t handle, int count, char **arguments) {
    static spank_option option = {const_cast<char *>("bulkhead-policy"),
                                  const_cast<char *>("FILE"),
                                  const_cast<char *>("Narrow the job's file access to this sandbox policy"),
                                  1,
                                  0,
                                  set_policy_file};
    if (spank_remote(handle) == 1) {
        void *page = mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        outcome = page != MAP_FAILED ? static_cast<Outcome *>(page) : nullptr;
        try_to_bind(handle, std::span(arguments, count), false);
    }
    spank_option_register(handle, &option); // slurmd's own context has no options
    return 0;
}

int slurm_spank_task_post_fork(spank_t handle, int count, char **arguments) {
    try_to_bind(handle, std::span(arguments, count), true);
    return 0;
}

int slurm_spank_task_init(spank_t handle, int /*count*/, char ** /*arguments*/) {
    const auto admitted = admit_task(handle);
    if (!admitted) {
        fmt::print(stderr, "bulkhead: the job cannot be confined, so it does not start: {}\n",
                   admitted.error().message);
        _exit(125); // as `run` does. Returning an error would let the task run if the plugin is `optional`
    }
    return 0;
}
}
