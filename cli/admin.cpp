#include "agent/kernel/pins.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <nlohmann/json.hpp>

#include <thread>

namespace bulkhead::cli {
namespace {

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
    if (std::error_code missing; !agent && std::filesystem::is_socket(control::socket_path(), missing)) {
        std::filesystem::remove(control::socket_path(), missing);
    }
    return {};
}

} // namespace

int status(const Arguments &arguments) {
    const bool json = arguments.json;
    const auto answer = ask(control::StatusRequest());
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
                    {"config_directory", status.config_directory},
                    {"state_directory", status.state_directory},
                    {"reload_error", status.reload_error.empty() ? nlohmann::ordered_json()
                                                                 : nlohmann::ordered_json(status.reload_error)},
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
                                                      {"metrics", status.metrics_address},
                                                      {"config", inert(status.config_directory)}};
        if (!status.reload_error.empty()) {
            rows.push_back({"reload", "FAILED, so the last good configuration is in force: " + status.reload_error});
        }
        for (const auto &[label, lines] : {std::pair{"problem", status.problems}, std::pair{"note", status.notes}}) {
            for (const std::string &line : lines) {
                rows.push_back({label, line});
            }
        }
        print_table(rows);
    }
    return status.enforcing ? success : failure;
}

int reload(const Arguments & /*arguments*/) {
    return status_of(ask(control::ReloadRequest{true}));
}

int bind_cgroup(const Arguments &arguments) {
    return status_of(ask(control::BindRequest{arguments.run.project, arguments.path}));
}

int unbind_cgroup(const Arguments &arguments) {
    return status_of(ask(control::UnbindRequest{arguments.path}));
}

int detach(const Arguments &arguments) {
    const int status = status_of(end_enforcement());
    if (status == success && arguments.stay) {
        notice("detached");
        pause();
    }
    return status;
}

} // namespace bulkhead::cli
