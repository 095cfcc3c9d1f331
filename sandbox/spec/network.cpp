#include "sandbox/spec/network.h"

#include "base/text.h"
#include "policy/format/network.h"

#include <filesystem>

namespace bulkhead::sandbox {
namespace {

Result<> add_ports(const char *flag, const std::vector<std::string> &texts, std::vector<uint16_t> &ports) {
    for (const std::string &text : texts) {
        const auto port = policy::parse_port(text);
        if (!port) {
            return Failure(with_context(flag, port.error()));
        }
        ports.push_back(*port);
    }
    return {};
}

// A process is known by the real path of its program, and /bin/sh is seldom that.
void add_real_paths(policy::NetworkRule &rule) {
    for (const std::string &path : std::vector(rule.programs)) {
        std::error_code missing;
        if (const std::string real =
                path.find('*') == std::string::npos ? std::filesystem::canonical(path, missing) : "";
            !real.empty() && real != path && real.find('*') == std::string::npos) {
            rule.programs.push_back(real);
        }
    }
}

} // namespace

Result<> add_network_flags(const Options &options, policy::Network &network) {
    if (options.no_network) {
        network = {.is_restricted = true, .origin = "--no-network", .credentials = std::move(network.credentials)};
    }
    for (const std::string &text : options.allowed_hosts) {
        network.rules.push_back(TRY(policy::rule_for_host(text)));
    }
    if (!network.is_restricted && !options.allowed_hosts.empty()) {
        network.is_restricted = true;
        network.origin = "--allow-host";
    }
    network.is_restricted &= !options.open_network;
    TRY(add_ports("--connect", options.connect_ports, network.connect));
    TRY(add_ports("--listen", options.listen_ports, network.listen));
    if (!network.is_restricted && !network.credentials.empty()) {
        return fail("{}: only the relay can put a credential in, and an open network has none; {}",
                    network.credentials.front().origin,
                    options.open_network ? "leave out --open-network" : "add network_policies or --allow-host");
    }
    std::ranges::for_each(network.rules, add_real_paths);
    return policy::check_network(network);
}

// The first two look names up for their callers, and RDMA has a network of its own.
void remove_ways_around_network(policy::Entries &entries) {
    std::erase_if(entries, [](const policy::Entry &entry) {
        return entry.from_preset && (entry.kind == policy::Kind::socket || entry.kind == policy::Kind::read_write) &&
               (entry.path.ends_with("/run/nscd/socket") || entry.path.ends_with("/io.systemd.Resolve") ||
                entry.path == "/dev/infiniband");
    });
}

} // namespace bulkhead::sandbox
