#include "sandbox/spec/network.h"

#include "base/text.h"
#include "policy/format/endpoint.h"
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

// The ports on which this machine's loopback answers now.
std::vector<uint16_t> listening_ports() {
    constexpr size_t max_ports = 256;
    std::set<uint16_t> ports;
    for (const char *table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
        for (const std::string &line : split(os::read_file(table).value_or(""), '\n')) {
            if (const std::vector<std::string> fields = split(line, ' ');
                fields.size() > 3 && fields[3] == "0A" && ports.size() < max_ports) {
                ports.insert(to_integer<uint16_t>(fields[1].substr(fields[1].find(':') + 1), 16).value_or(0));
            }
        }
    }
    return {ports.begin(), ports.end()};
}

bool is_set(const std::string &variable) {
    const char *value = getenv(variable.c_str());
    return value != nullptr && !trimmed(value).empty();
}

// The user's own variable may name another server for an API, such as a company's gateway or a local model.
Result<> follow_url_variable(const Options &options, policy::Credential &credential, policy::Network &network) {
    const char *value = getenv(credential.url_variable.c_str());
    const std::vector<Url> urls = urls_in(value != nullptr ? value : "");
    if (urls.empty() || !urls.front().is_web() || urls.front().server.host.empty() || urls.front().has_secret()) {
        return fail("{} is not a URL like https://api.example.org, with no password", credential.url_variable);
    }
    const policy::Destination server = server_of(urls.front());
    credential.hosts.push_back(server.host);
    if (urls.front().scheme == "http") {
        credential.plain_ports.push_back(server.port);
    }
    if (!options.no_network) {
        allow_server(network, server, {.origin = credential.url_variable, .is_from_flag = true});
    }
    return {};
}

} // namespace

void allow_server(policy::Network &network, const policy::Destination &server, policy::Endpoint endpoint) {
    if (server.host == "localhost") {
        if (std::ranges::count(network.connect, server.port) == 0) {
            network.connect.push_back(server.port);
        }
    } else if (policy::check_reachable(server.host)) {
        endpoint.host = server.host;
        endpoint.ports = {server.port};
        network.rules.push_back({{std::move(endpoint)}, {policy::any_program}});
    }
}

void allow_mirrors(policy::Network &network, const std::vector<Mirror> &mirrors) {
    const std::vector<std::string> no_program;
    for (const auto &[server, origin] : mirrors) {
        if (decide_connection(network, server, [&]() -> const auto & { return no_program; }).verdict.reason ==
            policy::NetworkReason::unlisted_host) {
            allow_server(network, server,
                         {.origin = origin,
                          .protocol = policy::Protocol::rest,
                          .is_enforced = true,
                          .allows_encoded_slash = true,
                          .allow = {{.method = "GET", .origin = origin},
                                    {.method = "POST", .path = "/**/git-upload-pack", .origin = origin},
                                    {.method = "POST", .path = "/**/-/npm/v1/security/**", .origin = origin},
                                    {.method = "POST", .path = "/-/npm/v1/security/**", .origin = origin}}});
        }
    }
}

void allow_everything(policy::Network &network, const policy::Origin &origin) {
    network.is_restricted = true;
    network.origin = origin;
    network.rules = {{{{.host = policy::any_host, .origin = origin}}, {policy::any_program}}};
    network.connect = listening_ports();
    std::erase_if(network.connect, [&](uint16_t port) { return std::ranges::count(network.listen, port) != 0; });
}

Result<> add_network_flags(const Options &options, policy::Network &network, policy::Environment &environment) {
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
    TRY(add_ports("--listen", options.listen_ports, network.listen));
    if (!options.profile.empty() && options.open_network &&
        std::ranges::any_of(network.credentials, is_set, &policy::Credential::variable)) {
        allow_everything(network, "--open-network"); // only the relay can keep the key outside
    }
    TRY(add_ports("--connect", options.connect_ports, network.connect));
    for (policy::Credential &credential : network.credentials) {
        if (is_set(credential.url_variable)) {
            TRY(follow_url_variable(options, credential, network));
            environment.keep.push_back({credential.url_variable, credential.origin});
        }
    }
    if (!options.profile.empty()) { // it names each key that its agent could use
        std::erase_if(network.credentials, [](const policy::Credential &each) { return !is_set(each.variable); });
    }
    if (!network.is_restricted && !network.credentials.empty()) {
        return fail("{}: only the relay can put a credential in, and an open network has none; {}",
                    network.credentials.front().origin,
                    options.open_network ? "leave out --open-network" : "add network_policies or --allow-host");
    }
    std::ranges::for_each(network.rules, add_real_paths);
    return {};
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
