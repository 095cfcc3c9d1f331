#include "agent/cli/commands.h"
#include "agent/cli/output.h"
#include "agent/kernel/pins.h"

#include <nlohmann/json.hpp>

#include <thread>

namespace bulkhead::cli {
namespace {

template <typename Request> Result<typename Request::Reply> ask(const Request &request) {
    return TRY(control::Client::connect()).call(request);
}

template <typename T> int status_of(const Result<T> &result) {
    return result ? success : report(result.error(), failure);
}

Result<> end_enforcement() {
    auto agent = control::Client::connect();
    if (agent) {
        TRY(agent->call(control::DetachRequest()));
    } else if (geteuid() != 0) {
        return fail("only root may do this");
    }
    // An agent that was told to holds the lock until it has exited. Then the next one can start.
    auto pins = kernel::Pins::lock();
    for (int tries = 0; agent && !pins && pins.error().code == EWOULDBLOCK && tries < 600; tries++) {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        pins = kernel::Pins::lock();
    }
    if (!agent && !TRY(TRY(std::move(pins)).detach())) {
        notice("nothing was attached");
    }
    return {};
}

} // namespace

Result<control::Status> agent_status() {
    return ask(control::StatusRequest());
}

int status(bool json) {
    const auto answer = agent_status();
    const control::Status status = answer ? *answer : control::Status{.problems = {answer.error().message}};
    if (json && !answer) {
        print_json({{"enforcing", false}, {"problems", status.problems}});
    } else if (json) {
        print_json({{"enforcing", status.enforcing},
                    {"problems", status.problems},
                    {"version", status.version},
                    {"hooks", status.hooks},
                    {"projects", status.projects},
                    {"bindings", status.bindings},
                    {"conceal", status.conceal},
                    {"metrics_address", status.metrics_address},
                    {"notes", status.notes}});
    } else if (!answer) {
        notice(answer.error().message);
    } else {
        std::vector<std::vector<std::string>> rows = {{"state", status.enforcing ? "enforcing" : "NOT fully enforcing"},
                                                      {"version", status.version},
                                                      {"hooks", std::to_string(status.hooks)},
                                                      {"projects", std::to_string(status.projects)},
                                                      {"bindings", std::to_string(status.bindings)},
                                                      {"conceal", status.conceal ? "true" : "false"},
                                                      {"metrics", status.metrics_address}};
        for (const auto &[label, lines] : {std::pair{"problem", status.problems}, std::pair{"note", status.notes}}) {
            for (const std::string &line : lines) {
                rows.push_back({label, line});
            }
        }
        print_table(rows);
    }
    return status.enforcing ? success : failure;
}

int bind(const std::string &project, const std::string &cgroup) {
    return status_of(ask(control::BindRequest{project, cgroup}));
}

int unbind(const std::string &cgroup) {
    return status_of(ask(control::UnbindRequest{cgroup}));
}

int detach() {
    return status_of(end_enforcement());
}

} // namespace bulkhead::cli
