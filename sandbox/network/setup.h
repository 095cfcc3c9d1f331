// What the launcher and the relay's program tell each other, on the channel that is the relay's descriptor 3.
#pragma once

#include "policy/decision/network.h"

namespace bulkhead::sandbox {

inline constexpr int relay_channel = 3;

// The first byte of each of the launcher's messages, and the descriptor that comes with it.
enum class Handing : char {
    settings = 's',  // a file of RelaySettings. The relay answers `relay_is_ready`, or with an error
    tap = 't',       // see namespace.h
    sockets = 'd',   // NETLINK_SOCK_DIAG in the sandbox
    network = 'w',   // the namespace
    connector = 'c', // its channel
    names = 'n',     // port 53 in the sandbox
    outward = 'o',   // a listener on the sandbox's loopback
    inward = 'i',    // a listener on the machine's
    record = 'r',    // see record.h
    uses = 'u',      // a file for `learn`, which gets a line for each destination
    start = 'g',     // none. The rest of the message is the Labels, and no other follows
};

inline constexpr std::string_view relay_is_ready = "ready";

// In the directory of certificates.
inline constexpr const char *pem_bundle = "authorities.pem";
inline constexpr const char *java_bundle = "authorities.jks";

// Each names a file of the authorities that some programs trust.
inline constexpr std::array authority_variables = {"SSL_CERT_FILE",
                                                   "NIX_SSL_CERT_FILE",
                                                   "CURL_CA_BUNDLE",
                                                   "REQUESTS_CA_BUNDLE",
                                                   "PIP_CERT",
                                                   "GIT_SSL_CAINFO",
                                                   "NODE_EXTRA_CA_CERTS",
                                                   "npm_config_cafile",
                                                   "CARGO_HTTP_CAINFO",
                                                   "CONDA_SSL_VERIFY",
                                                   "AWS_CA_BUNDLE",
                                                   "DENO_CERT",
                                                   "HTTPLIB2_CA_CERTS",
                                                   "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
                                                   "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"};

struct RelaySettings {
    policy::Network network;
    std::string certificates; // a directory that the relay fills and at last removes. Empty where it ends no TLS
    pid_t first_process = 0;
};

// For the denials.
struct Labels {
    std::string project, session;
    uint64_t cgroup = 0; // with the agent
};

std::string encode(const RelaySettings &settings);
std::string encode(const Labels &labels);
Result<RelaySettings> decode_settings(std::string_view bytes);
Result<Labels> decode_labels(std::string_view bytes);

} // namespace bulkhead::sandbox
