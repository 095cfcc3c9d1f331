#include "sandbox/relay/tls.h"

#include "base/address.h"

#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

namespace bulkhead::relay {
namespace {

constexpr long day = 24 * 60 * 60;
constexpr size_t max_certificates = 1024;
constexpr auto only_http_1_1 = std::to_array<unsigned char>({8, 'h', 't', 't', 'p', '/', '1', '.', '1'});

using Extensions = std::vector<std::pair<int, std::string>>;

Owned<EVP_PKEY> new_key() {
    return {EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free};
}

// With no issuer, it is its own.
Result<Owned<X509>> issue(EVP_PKEY *key, const char *role, Extensions extensions, X509 *issuer, EVP_PKEY *issuer_key) {
    Owned<X509> made(X509_new(), X509_free);
    X509 *own = made.get();
    issuer = issuer != nullptr ? issuer : own;
    uint64_t serial = 0;
    RAND_bytes(reinterpret_cast<unsigned char *>(&serial), sizeof(serial));
    const std::string name = fmt::format("bulkhead sandbox {} {:x}", role, serial);
    X509_set_version(own, X509_VERSION_3);
    ASN1_INTEGER_set_uint64(X509_get_serialNumber(own), serial);
    X509_gmtime_adj(X509_getm_notBefore(own), -day);
    X509_gmtime_adj(X509_getm_notAfter(own), 365 * day);
    X509_NAME_add_entry_by_NID(X509_get_subject_name(own), NID_commonName, MBSTRING_ASC,
                               reinterpret_cast<const unsigned char *>(name.c_str()), -1, -1, 0);
    X509_set_issuer_name(own, X509_get_subject_name(issuer));
    bool is_whole = key != nullptr && X509_set_pubkey(own, key) == 1;
    X509V3_CTX context{};
    X509V3_set_ctx(&context, issuer, own, nullptr, nullptr, 0);
    extensions.insert(extensions.end(),
                      {{NID_subject_key_identifier, "hash"}, {NID_authority_key_identifier, "keyid:always"}});
    for (const auto &[id, value] : extensions) {
        const Owned<X509_EXTENSION> extension(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()),
                                              X509_EXTENSION_free);
        is_whole = is_whole && extension && X509_add_ext(own, extension.get(), -1) == 1;
    }
    if (!is_whole || X509_sign(own, issuer_key, EVP_sha256()) == 0) {
        return fail("cannot make a certificate: {}", ERR_error_string(ERR_get_error(), std::array<char, 256>().data()));
    }
    return made;
}

std::string der_of(X509 *certificate) {
    std::string der(i2d_X509(certificate, nullptr), '\0');
    auto *end = reinterpret_cast<unsigned char *>(der.data());
    i2d_X509(certificate, &end);
    return der;
}

int choose_protocol(SSL * /*tls*/, const unsigned char **chosen, unsigned char *size, const unsigned char *offered,
                    unsigned offered_size, void * /*unused*/) {
    unsigned char *found = nullptr;
    const int result =
        SSL_select_next_proto(&found, size, only_http_1_1.data(), only_http_1_1.size(), offered, offered_size);
    *chosen = found;
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

Owned<SSL_CTX> new_context(const SSL_METHOD *method) {
    Owned<SSL_CTX> context(SSL_CTX_new(method), SSL_CTX_free);
    SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
    SSL_CTX_set_mode(context.get(),
                     SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context.get(), 0);
    return context;
}

} // namespace

Result<std::unique_ptr<Tls>> Tls::create(Bundles bundles, const std::vector<std::string> &authority_files) {
    auto tls = std::make_unique<Tls>();
    tls->authority_key_ = new_key();
    tls->authority_ =
        TRY(issue(tls->authority_key_.get(), "authority",
                  {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"}, {NID_key_usage, "critical,keyCertSign"}},
                  nullptr, tls->authority_key_.get()));
    tls->trusted_ = trusted_authorities(authority_files);
    std::vector<std::string> all = tls->trusted_;
    all.push_back(der_of(tls->authority_.get()));
    TRY(bundles.write(all));
    return tls;
}

// Not at the start, since decoding the authorities takes longer than all else.
void Tls::make_contexts() {
    host_key_ = new_key();
    as_server_ = new_context(TLS_server_method());
    SSL_CTX_set_alpn_select_cb(as_server_.get(), choose_protocol, nullptr);
    as_client_ = new_context(TLS_client_method());
    SSL_CTX_set_alpn_protos(as_client_.get(), only_http_1_1.data(), only_http_1_1.size());
    SSL_CTX_set_verify(as_client_.get(), SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_default_verify_dir(as_client_.get());
    for (const std::string &der : trusted_) {
        const auto *start = reinterpret_cast<const unsigned char *>(der.data());
        if (const Owned<X509> authority(d2i_X509(nullptr, &start, static_cast<long>(der.size())), X509_free);
            authority) {
            X509_STORE_add_cert(SSL_CTX_get_cert_store(as_client_.get()), authority.get());
        }
    }
    ERR_clear_error();
}

Result<Owned<SSL>> Tls::towards_client(const std::string &host) {
    std::call_once(has_contexts_, &Tls::make_contexts, this);
    const std::scoped_lock lock(mutex_);
    if (certificates_.size() >= max_certificates) {
        certificates_.clear();
    }
    if (!certificates_.contains(host)) {
        certificates_.emplace(host,
                              TRY(issue(host_key_.get(), "server",
                                        {{NID_basic_constraints, "critical,CA:FALSE"},
                                         {NID_key_usage, "critical,digitalSignature"},
                                         {NID_ext_key_usage, "serverAuth"},
                                         {NID_subject_alt_name, (IpAddress::parse(host) ? "IP:" : "DNS:") + host}},
                                        authority_.get(), authority_key_.get())));
    }
    Owned<SSL> tls(SSL_new(as_server_.get()), SSL_free);
    if (!tls || SSL_use_cert_and_key(tls.get(), certificates_.at(host).get(), host_key_.get(), nullptr, 1) != 1) {
        return fail("cannot start TLS");
    }
    SSL_set_accept_state(tls.get());
    return tls;
}

Result<Owned<SSL>> Tls::towards_server(const std::string &host) {
    std::call_once(has_contexts_, &Tls::make_contexts, this);
    Owned<SSL> tls(SSL_new(as_client_.get()), SSL_free);
    if (!tls || SSL_set1_host(tls.get(), host.c_str()) != 1 || // which takes an address too
        (!IpAddress::parse(host) && SSL_set_tlsext_host_name(tls.get(), host.c_str()) != 1)) {
        return fail("cannot start TLS");
    }
    SSL_set_hostflags(tls.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    SSL_set_connect_state(tls.get());
    return tls;
}

} // namespace bulkhead::relay
