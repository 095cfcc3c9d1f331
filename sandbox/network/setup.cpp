#include "sandbox/network/setup.h"

#include "api/json.h"

namespace bulkhead {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IpAddress, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(IpRange, base, bits)
} // namespace bulkhead

namespace bulkhead::policy {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RequestRule, method, path, query, origin)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Endpoint, host, ports, allowed_ips, origin, protocol, closed_because, is_from_flag,
                                   path, is_enforced, allows_encoded_slash, allow, deny)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NetworkRule, endpoints, programs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Credential, variable, hosts, header, origin, plain_ports, value)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Network, origin, rules, credentials, authorities)
} // namespace bulkhead::policy

namespace bulkhead::sandbox {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RelaySettings, network, certificates, first_process)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Labels, project, session, cgroup)

namespace {

// CBOR, since a path need not be UTF-8.
std::string as_cbor(const nlohmann::json &value) {
    std::string bytes;
    nlohmann::json::to_cbor(value, bytes);
    return bytes;
}

template <typename T> Result<T> from_cbor(std::string_view bytes) try {
    return nlohmann::json::from_cbor(bytes).get<T>();
} catch (const nlohmann::json::exception &) {
    return fail("bulkhead and bulkhead-relay are of different builds");
}

} // namespace

std::string encode(const RelaySettings &settings) {
    return as_cbor(settings);
}

std::string encode(const Labels &labels) {
    return as_cbor(labels);
}

Result<RelaySettings> decode_settings(std::string_view bytes) {
    return from_cbor<RelaySettings>(bytes);
}

Result<Labels> decode_labels(std::string_view bytes) {
    return from_cbor<Labels>(bytes);
}

} // namespace bulkhead::sandbox
