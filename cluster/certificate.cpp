#include "cluster/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

namespace bulkhead::cluster {
namespace {

template <typename T> std::unique_ptr<T, void (*)(T *)> owned(T *pointer, void (*free)(T *)) {
    return {pointer, free};
}

std::string written_by(const std::function<int(BIO *)> &write) {
    const auto memory = owned(BIO_new(BIO_s_mem()), BIO_free_all);
    char *bytes = nullptr;
    const long size = memory && write(memory.get()) == 1 ? BIO_get_mem_data(memory.get(), &bytes) : 0;
    return size > 0 ? std::string(bytes, size) : "";
}

} // namespace

Result<Certificate> Certificate::self_signed(const std::string &host) {
    constexpr long day = 86400;
    const auto key = owned(EVP_EC_gen("P-256"), EVP_PKEY_free);
    const auto x509 = owned(X509_new(), X509_free);
    const auto names = owned(X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, ("DNS:" + host).c_str()),
                             X509_EXTENSION_free);
    X509 *own = x509.get();
    const bool is_made =
        key && x509 && names && X509_set_version(own, X509_VERSION_3) == 1 &&
        ASN1_INTEGER_set(X509_get_serialNumber(own), 1) == 1 &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(own), "CN", MBSTRING_ASC,
                                   reinterpret_cast<const unsigned char *>("bulkhead"), -1, -1, 0) == 1 &&
        X509_set_issuer_name(own, X509_get_subject_name(own)) == 1 && X509_add_ext(own, names.get(), -1) == 1 &&
        X509_gmtime_adj(X509_getm_notBefore(own), -day) != nullptr &&
        X509_gmtime_adj(X509_getm_notAfter(own), 3650 * day) != nullptr && X509_set_pubkey(own, key.get()) == 1 &&
        X509_sign(own, key.get(), EVP_sha256()) != 0;
    if (!is_made) {
        return fail("cannot make a certificate for {}", host);
    }
    return Certificate{written_by([&](BIO *to) {
                           return PEM_write_bio_PrivateKey(to, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
                       }),
                       written_by([&](BIO *to) { return PEM_write_bio_X509(to, own); })};
}

std::string Certificate::bundle() const {
    std::string encoded(EVP_ENCODE_LENGTH(text.size()), '\0');
    encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char *>(encoded.data()),
                                   reinterpret_cast<const unsigned char *>(text.data()),
                                   static_cast<int>(text.size())));
    return encoded;
}

} // namespace bulkhead::cluster
