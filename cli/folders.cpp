#include "cli/folders.h"
#include "api/client.h"
#include "config/files.h"
#include "policy/format/config.h"

namespace bulkhead::cli {
namespace {

const api::Status &agent_or_defaults() {
    static const api::Status status = api::ask(api::StatusRequest{.is_brief = true})
                                          .value_or(api::Status{.config_directory = default_config_directory,
                                                                .state_directory = default_state_directory});
    return status;
}

} // namespace

void Folders::add_config_option(Command &command) {
    if (const char *directory = getenv("BULKHEAD_CONFIG")) {
        given_config = directory;
    }
    command.text("--config", given_config, "DIR", "The config folder [$BULKHEAD_CONFIG, or /etc/bulkhead]");
}

Option Folders::add_state_option(Command &command) {
    return command.text("--state-dir", given_state, "DIR", "Holds the denial store [/var/lib/bulkhead]");
}

std::string Folders::config() const {
    return given_config.empty() ? agent_or_defaults().config_directory : given_config;
}

std::string Folders::state() const {
    return given_state.empty() ? agent_or_defaults().state_directory : given_state;
}

site::AgentPaths Folders::agent_paths() const {
    return {config(), state(), api::socket_path()};
}

bool agent_follows(const std::string &config_directory) {
    std::error_code missing;
    return !agent_or_defaults().version.empty() &&
           std::filesystem::equivalent(config_directory, agent_or_defaults().config_directory, missing);
}

bool is_operator(const std::string &config_directory) {
    return geteuid() == 0 || access((config_directory + "/projects").c_str(), W_OK) == 0;
}

Result<Offline> Offline::load(const Folders &folders, bool may_be_missing) {
    const bool is_left_out =
        may_be_missing && folders.given_config.empty() && !std::filesystem::exists(folders.config());
    policy::Config config = is_left_out ? policy::Config() : TRY(config::load_config(folders.config()));
    site::Site site = TRY(site::resolve_site(config));
    return Offline{std::move(config), std::move(site), policy::Mounts(TRY(os::read_mounts())),
                   folders.agent_paths().files()};
}

Result<policy::Explanation> Offline::explain(const std::string &project, policy::Confinement confinement,
                                             const policy::Inquiry &inquiry) const {
    const auto terms =
        project.empty() ? policy::ProjectTerms() : site.terms_of(*TRY(policy::find_project_with_hint(config, project)));
    return policy::explain(node(), policy::make_subject(terms, std::move(confinement), mounts), inquiry);
}

} // namespace bulkhead::cli
