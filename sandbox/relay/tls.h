// The certificate authority of one sandbox, whose key never leaves the relay's memory, and the two sides of the TLS
// that the relay ends.
#pragma once

#include "sandbox/relay/bundles.h"
#include "sandbox/relay/stream.h"

#include <map>
#include <mutex>
#include <vector>

namespace bulkhead::relay {

// Safe from any thread.
class Tls {
  public:
    // Writes the authorities that the user trusts, with the new one.
    static Result<std::unique_ptr<Tls>> create(Bundles bundles, const std::vector<std::string> &authority_files);

    Result<Owned<SSL>> towards_client(const std::string &host);
    Result<Owned<SSL>> towards_server(const std::string &host); // which it verifies

  private:
    void make_contexts();

    Owned<EVP_PKEY> authority_key_ = {nullptr, nullptr}, host_key_ = {nullptr, nullptr};
    Owned<X509> authority_ = {nullptr, nullptr};
    std::vector<std::string> trusted_; // in DER

    std::once_flag has_contexts_;
    Owned<SSL_CTX> as_server_ = {nullptr, nullptr}, as_client_ = {nullptr, nullptr};
    std::mutex mutex_;
    std::map<std::string, Owned<X509>> certificates_;
};

} // namespace bulkhead::relay
