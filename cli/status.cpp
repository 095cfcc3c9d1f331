#include "agent/control/client.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

struct StatusOptions {
    bool json = false;
};

int status(const StatusOptions &options) {
    const bool json = options.json;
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
                    {"fast_paths", status.fast_paths},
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

} // namespace

void add_status(Command &program) {
    auto [command, options] = program.add("status", status, "Succeed only while the agent answers and enforces");
    command.json(options.json);
}

} // namespace bulkhead::cli
