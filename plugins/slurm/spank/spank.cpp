// The SPANK plugin. A client sends along a ticket from its node's agent. slurmstepd has its own agent bind the step,
// and each task refuses to execute unless that worked. Only the task fails: an error in slurmstepd itself would drain
// the node.
#include "base/cgroups.h"
#include "base/text.h"
#include "plugins/slurm/spank/job.h"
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
constexpr const char *ticket_variable = "SLURM_BULKHEAD_TICKET"; // with that prefix, --export=NONE keeps it

// In shared memory: the tasks are forked before they are bound.
struct Outcome {
    bool is_bound;
    bool has_sandbox; // its submitter's
    std::array<char, 256> project;
    std::array<char, 2048> error;
    std::array<char, PATH_MAX> cgroup; // of the step's tasks
};

Outcome *outcome = nullptr;
std::string policy_file;
api::JobRequest step_request; // kept between slurmstepd's two requests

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

void add_step_files(spank_t handle, api::JobRequest &request) {
    request.read_only = request.read_write = {};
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

// Without an agent on this host there is no ticket, and the job's nodes decide whether that will do.
Result<> attach_ticket(std::span<char *> arguments) {
    unsetenv(ticket_variable);
    if (access(api::socket_path().c_str(), F_OK) != 0 && errno == ENOENT) {
        return {};
    }
    const auto deadline = steady_clock::now() + TRY(timeout_of(arguments));
    setenv(ticket_variable, TRY(retry_until(deadline, [] { return api::ask(api::TicketRequest()); })).text.c_str(), 1);
    // Whoever has a ticket can submit with it, so salloc's shell must not inherit one.
    pthread_atfork(nullptr, nullptr, [] { unsetenv(ticket_variable); });
    return {};
}

// For the same reason the tasks do not get it.
std::string take_ticket(spank_t handle) {
    std::vector<char> ticket(size_t{128} << 10);
    spank_getenv(handle, ticket_variable, ticket.data(), static_cast<int>(ticket.size()));
    spank_unsetenv(handle, ticket_variable);
    return ticket.data();
}

api::JobRequest describe_step(spank_t handle) {
    const auto step = item<uint32_t>(handle, S_JOB_STEPID);
    return {.job = std::to_string(item<uint32_t>(handle, S_JOB_ID)),
            .uid = item<uid_t>(handle, S_JOB_UID),
            .is_extern = step == SLURM_EXTERN_CONT,
            .is_batch = step == SLURM_BATCH_SCRIPT,
            .needs_ticket = step != SLURM_EXTERN_CONT,
            .ticket = step != SLURM_EXTERN_CONT ? take_ticket(handle) : ""};
}

// slurmctld is asked only for what the agent lacks.
Result<api::JobInfo> ask_agent(api::JobRequest &request, uint32_t id, steady_clock::time_point deadline) {
    api::JobInfo answer{.needs_account = request.needs_ticket && request.ticket.empty() && !request.has_account};
    std::optional<Job> job;
    do {
        if (!job && (answer.needs_account || answer.needs_nodes)) {
            job = TRY(retry_until(deadline, [&] { return load_job(id); }));
            request.has_account = true;
            request.account = job->account;
            request.submit_host = job->submit_host;
            request.needs_ticket &= !(request.is_batch && job->is_from_scrontab); // no workload can write a scrontab
        }
        if (job && answer.needs_nodes) {
            request.has_nodes = true;
            request.nodes = addresses_of_nodes(*job);
        }
        answer = TRY(retry_until(deadline, [&] { return api::ask(request); }));
    } while (answer.needs_account || answer.needs_nodes);
    return answer;
}

Result<> bind_step(spank_t handle, std::span<char *> arguments, bool has_tasks) {
    const auto deadline = steady_clock::now() + TRY(timeout_of(arguments));
    step_request.has_tasks = has_tasks;
    add_step_files(handle, step_request);
    const api::JobInfo answer = TRY(ask_agent(step_request, item<uint32_t>(handle, S_JOB_ID), deadline));
    store(outcome->project, answer.project);
    outcome->has_sandbox = answer.has_sandbox;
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
        if (step_request.is_batch && bound.error().code == 0) { // it may be unable to open its output file
            set_admin_comment(item<uint32_t>(handle, S_JOB_ID), "bulkhead: " + bound.error().message);
        }
    }
}

// The steps that a narrowed job starts have its policy in their ticket, and its file's name in their environment.
Result<> narrow(spank_t handle) {
    std::array<char, PATH_MAX> inherited{};
    spank_getenv(handle, policy_variable, inherited.data(), inherited.size());
    if (policy_file.empty() && (inherited[0] == 0 || outcome->has_sandbox)) {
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
        step_request = describe_step(handle);
        try_to_bind(handle, std::span(arguments, count), false);
    }
    spank_option_register(handle, &option); // slurmd's own context has no options
    return 0;
}

int slurm_spank_init_post_opt(spank_t /*handle*/, int count, char **arguments) {
    if (spank_context() != S_CTX_LOCAL && spank_context() != S_CTX_ALLOCATOR) {
        return 0;
    }
    if (const auto attached = attach_ticket(std::span(arguments, count)); !attached) {
        fmt::print(stderr, "bulkhead: nothing is submitted: {}\n", attached.error().message);
        _exit(125);
    }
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
