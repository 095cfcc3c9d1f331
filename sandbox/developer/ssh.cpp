#include "sandbox/developer/ssh.h"

#include "base/text.h"
#include "policy/format/network.h"
#include "sandbox/checkout/output.h"
#include "sandbox/developer/secrets.h"
#include "sandbox/spec/home.h"
#include "sandbox/spec/network.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

constexpr const char *ssh_origin = "--ssh-agent";

void grant_public_files(const std::string &folder, Entries &entries) {
    std::error_code none;
    for (const auto &file : std::filesystem::directory_iterator(folder, none)) {
        const std::string name = file.path().filename();
        if (name.ends_with(".pub") || name == "config" || name == "config.d" || name == "known_hosts" ||
            name == "allowed_signers") {
            entries.push_back({Kind::read_only, file.path(), ssh_origin, true});
        }
    }
}

// As ssh takes it. Empty for a remote of another kind.
std::string ssh_destination(const std::string &address) {
    if (const size_t mark = address.find("://"); mark != std::string::npos) {
        return urls_in(address).front().scheme == "ssh"
                   ? "ssh" + address.substr(mark, address.find('/', mark + 3) - mark)
                   : "";
    }
    const size_t colon = address.find(':');
    return colon < address.find('/') && address.find("::") != colon ? address.substr(0, colon) : "";
}

// The user's settings may give the host another name or port, so ssh is asked.
Result<policy::Destination> server_for(const std::string &destination) {
    std::map<std::string, std::string> settings;
    for (const std::string &line : split(TRY(output_of({"/usr/bin/ssh", "-G", "--", destination}, "", {})), '\n')) {
        settings[line.substr(0, line.find(' '))] = line.substr(line.find(' ') + 1);
    }
    return policy::Destination::parse(settings["hostname"], TRY(policy::parse_port(settings["port"])));
}

} // namespace

Result<> add_ssh_agent(Spec &spec) {
    const std::string socket = path_in_variable("SSH_AUTH_SOCK");
    if (std::error_code missing; !std::filesystem::is_socket(socket, missing)) {
        return fail("{} needs an ssh agent, and SSH_AUTH_SOCK names none; start one: eval $(ssh-agent); ssh-add",
                    ssh_origin);
    }
    Entries &entries = spec.policy.filesystem.entries;
    entries.push_back({Kind::socket, socket, ssh_origin});
    spec.policy.environment.keep.push_back({"SSH_AUTH_SOCK", ssh_origin});
    // Git goes by HOME, and ssh by the password database.
    for (const std::string &home :
         std::set{spec.home, os::find_user(std::to_string(geteuid())).value_or(os::User()).home}) {
        if (!home.empty()) {
            grant_public_files(child_of(home, ".ssh"), entries);
        }
    }
    if (!spec.git || !spec.policy.network.is_restricted || spec.options.no_network) {
        return {};
    }
    std::set<std::string> destinations;
    std::ranges::transform(remote_addresses(spec.git->checkout.git_dir, spec.home),
                           std::inserter(destinations, destinations.end()), ssh_destination);
    destinations.erase("");
    for (const std::string &destination : destinations) {
        if (const auto server = server_for(destination)) {
            allow_server(spec.policy.network, *server, {.origin = ssh_origin, .protocol = policy::Protocol::opaque});
        } else {
            spec.notes.push_back(fmt::format("{}: cannot find the host of the remote {}: {}", ssh_origin,
                                             quote(destination), server.error().message));
        }
    }
    return {};
}

} // namespace bulkhead::sandbox
