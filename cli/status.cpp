#include "api/client.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/fleet_address.h"
#include "cli/output.h"
#include "denials/denial.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace bulkhead::cli {
namespace {

struct StatusOptions {
    FleetAddress fleet;
    bool json = false;
};

Result<int> status_of_fleet(const StatusOptions &options) {
    const std::vector<fleet::NodeStatus> nodes = TRY(TRY(options.fleet.open())->nodes());
    const bool are_enforcing = !nodes.empty() && std::ranges::all_of(nodes, [](const fleet::NodeStatus &node) {
        return node.state == "enforcing";
    });
    Json objects = Json::array();
    Rows rows = {
        {"NODE", "STATE", "LAST CONTACT", "VERSION", "CONFIGURATION", "PROJECTS", "BACKLOG", "LOST", "PROBLEMS"}};
    for (const fleet::NodeStatus &node : nodes) {
        const std::string contact = denials::format_time(node.last_contact);
        objects.push_back({{"node", node.node},
                           {"state", node.state},
                           {"last_contact", contact},
                           {"version", or_null(node.version)},
                           {"configuration", or_null(node.configuration)},
                           {"projects", node.projects},
                           {"backlog", node.backlog},
                           {"lost", node.lost},
                           {"problems", or_null(node.problems)}});
        rows.push_back({cell(node.node), node.state, contact.substr(0, 19) + "Z", cell(node.version),
                        cell(node.configuration), std::to_string(node.projects), std::to_string(node.backlog),
                        std::to_string(node.lost), cell(node.problems)});
    }
    options.json ? print_json({{"enforcing", are_enforcing}, {"nodes", objects}}) : print_table(rows);
    return are_enforcing ? success : failure;
}

int status(const StatusOptions &options) {
    if (options.fleet.given) {
        const auto code = status_of_fleet(options);
        return code ? *code : report(code.error(), code.error().code == EINVAL ? bad_input : failure);
    }
    const auto answer = ask(api::StatusRequest());
    const api::Status status = answer ? *answer : api::Status{.problems = {answer.error().message}};
    if (options.json && !answer) {
        print_json({{"enforcing", false}, {"problems", status.problems}});
    } else if (options.json) {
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
                    {"reload_error", or_null(status.reload_error)},
                    {"fast_paths", status.fast_paths},
                    {"notes", status.notes}});
    } else if (!answer) {
        notice(answer.error().message);
    } else {
        Rows rows = {{"state", status.enforcing ? "enforcing" : "NOT fully enforcing"},
                     {"version", status.version},
                     {"hooks", std::to_string(status.hooks)},
                     {"projects", std::to_string(status.projects)},
                     {"bindings", std::to_string(status.bindings)},
                     {"conceal", status.conceal ? "true" : "false"},
                     {"metrics", status.metrics_address},
                     {"config", quote(status.config_directory)}};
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
    options.fleet.add_option(command, "--fleet", "List every node instead, from the fleet's database [BULKHEAD_FLEET]");
}

} // namespace bulkhead::cli
