// The chart's program for all that talks to the API server. It is only in the image.
#include "cluster/controller.h"
#include "cluster/sidecar.h"

#include <CLI/CLI.hpp>
#include <curl/curl.h>

#include <csignal>

namespace bulkhead::cluster {
namespace {

void log_line(std::string_view line) {
    fmt::print(stderr, "bulkhead: {}\n", line);
}

Result<> control(const Account &account, const ControllerOptions &options, const std::string &address) {
    Webhook webhook(account, options.volume);
    http::Listener listener = TRY(http::Listener::open(address));
    log_line("the webhook is on " + listener.address);
    TRY(webhook.serve(std::move(listener), fmt::format("{}-controller.{}.svc", options.release, options.name_space)));
    Controller(account, options, webhook, log_line).run();
}

Result<> follow_with_blocked_signal(const Account &account, const SidecarOptions &options) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    return follow_cluster(account, options, log_line);
}

int run_command(int count, char **words) {
    CLI::App program("The controller and the sidecar of bulkhead's chart");
    std::string account_directory = "/var/run/secrets/kubernetes.io/serviceaccount";
    program.add_option("--account", account_directory, "The directory of the service account's token");
    program.require_subcommand(1);

    ControllerOptions controller;
    std::string address;
    CLI::App *control_command = program.add_subcommand("control", "Accept projects, and write their status");
    control_command->add_option("--config", controller.config_directory, "The projects that are no resources")
        ->required();
    control_command->add_option("--volume", controller.volume, "Where the agents mount the volume")->required();
    control_command->add_option("--release", controller.release)->required();
    control_command->add_option("--namespace", controller.name_space)->required();
    control_command->add_option("--listen", address, "The webhook's HOST:PORT")->required();
    control_command->add_flag("!--no-resources", controller.takes_resources, "Refuse every BulkheadProject");

    SidecarOptions sidecar;
    CLI::App *prepare_command = program.add_subcommand("prepare", "Make the config folder, and exit");
    CLI::App *follow_command = program.add_subcommand("follow", "Keep the config folder current");
    for (CLI::App *command : {prepare_command, follow_command}) {
        CLI::Option *base = command->add_option("--base", sidecar.base, "The chart's config folder");
        command->add_option("--folder", sidecar.folder, "The folder to keep")
            ->needs(base)
            ->required(command == prepare_command);
    }
    follow_command->add_option("--state", sidecar.state_directory, "The state directory of the agent beside it");
    follow_command->add_option("--shared", sidecar.shared_directory, "The directory of the agent's --sidecar");
    follow_command->add_option("--release", sidecar.release);
    follow_command->add_option("--namespace", sidecar.name_space);
    follow_command->add_option("--node", sidecar.node);
    follow_command->add_option("--pod", sidecar.pod);
    follow_command->add_option("--pod-uid", sidecar.pod_uid);
    follow_command->add_option("--gate", sidecar.gate_directory, "As the agent's, to remove it with the chart");
    follow_command->add_option("--boot-guard", sidecar.boot_guard, "Likewise");
    CLI11_PARSE(program, count, words);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, [](int /*number*/) { _exit(0); }); // the first process of a container would ignore it
    curl_global_init(CURL_GLOBAL_DEFAULT);
    const auto run = [&]() -> Result<> {
        const Account account = TRY(Account::of_pod(account_directory));
        if (control_command->parsed()) {
            controller.volume = TRY(normal_path(controller.volume));
            return control(account, controller, address);
        }
        return prepare_command->parsed() ? prepare_folder(account, sidecar, log_line)
                                         : follow_with_blocked_signal(account, sidecar);
    };
    const Result<> outcome = run();
    if (!outcome) {
        log_line(outcome.error().message);
    }
    return outcome ? 0 : 1;
}

} // namespace
} // namespace bulkhead::cluster

// Threads are still running, so no destructor may.
int main(int count, char **words) try {
    const int status = bulkhead::cluster::run_command(count, words);
    fflush(nullptr);
    _exit(status);
} catch (const std::exception &error) {
    fmt::print(stderr, "bulkhead: {}\n", error.what());
    _exit(1);
}
