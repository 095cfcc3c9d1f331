#include "sandbox/network/variables.h"

#include "base/text.h"
#include "sandbox/network/setup.h"

#include <unistd.h>

#include <cstring>

namespace bulkhead::sandbox {
namespace {

// The same token is often in a second variable, or in a URL. A short value could be there by chance.
constexpr size_t least_size_to_seek = 8;

// The old text is wiped, since /proc/PID/environ would show it for the processes that are forked from this one.
void hide_credential(const policy::Credential &credential) {
    const char *given = getenv(credential.variable.c_str());
    const std::string secret(trimmed(given != nullptr ? given : credential.value.c_str()));
    std::vector<char *> holders;
    for (char **each = environ; !secret.empty() && *each != nullptr; each++) {
        const char *value = strchr(*each, '=');
        if (value != nullptr &&
            (value + 1 == given || (secret.size() >= least_size_to_seek && strstr(value, secret.c_str()) != nullptr))) {
            holders.push_back(*each);
        }
    }
    for (char *holder : holders) {
        char *value = strchr(holder, '=') + 1;
        const std::string name(holder, value - 1);
        const std::string hidden =
            value == given ? credential.placeholder() : replaced(value, secret, credential.placeholder());
        explicit_bzero(value, strlen(value));
        setenv(name.c_str(), hidden.c_str(), 1);
    }
}

} // namespace

void set_network_variables(const policy::Network &network, const std::string &certificates) {
    std::ranges::for_each(network.credentials, hide_credential);
    for (const char *name : {"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"}) {
        unsetenv(name);
        unsetenv(in_lower_case(name).c_str());
    }
    if (certificates.empty()) {
        return;
    }
    for (const char *name : authority_variables) {
        setenv(name, (certificates + '/' + pem_bundle).c_str(), 1);
    }
    const char *java = getenv("JAVA_TOOL_OPTIONS");
    const std::string trust = fmt::format("-Djavax.net.ssl.trustStore={}/{}", certificates, java_bundle);
    setenv("JAVA_TOOL_OPTIONS", (java != nullptr ? fmt::format("{} {}", java, trust) : trust).c_str(), 1);
}

} // namespace bulkhead::sandbox
