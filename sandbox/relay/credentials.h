// The real values of a sandbox's credentials, which only the relay holds.
#pragma once

#include "policy/decision/network.h"
#include "sandbox/relay/request.h"

namespace bulkhead::relay {

class Credentials {
  public:
    struct Secret {
        policy::Credential credential;
        std::string value;
    };

    explicit Credentials(std::vector<Secret> secrets) : secrets_(std::move(secrets)) {}
    // Of those whose variable is set.
    static Result<Credentials> from_environment(const std::vector<policy::Credential> &credentials);

    [[nodiscard]] Credentials only_for(std::string_view host) const;
    // Only those for which the user has named a server that has no TLS.
    [[nodiscard]] Credentials without_tls(const policy::Destination &destination) const;
    [[nodiscard]] bool empty() const { return secrets_.empty(); }

    // Replaces placeholders, but only in headers that authenticate: a server may store or repeat any other part.
    void fill_in(Request &request);
    // Overwrites a value that a server repeats, in the next piece of its responses.
    void mask(std::string &piece);

  private:
    std::vector<Secret> secrets_;
    std::vector<std::string> sent_; // each form in which a value has gone out
    std::string tail_;              // of the earlier pieces
};

std::string to_base64(std::string_view bytes);

} // namespace bulkhead::relay
