#include "sandbox/relay/bundles.h"

#include "sandbox/network/setup.h"
#include "sandbox/relay/stream.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <csignal>
#include <filesystem>
#include <set>

namespace bulkhead::relay {
namespace {

std::string big_endian(uint64_t number, size_t size) {
    std::string bytes;
    while (size-- > 0) {
        bytes += static_cast<char>(number >> (8 * size));
    }
    return bytes;
}

std::string as_pem(const std::vector<std::string> &authorities) {
    const Owned<BIO> text(BIO_new(BIO_s_mem()), BIO_free_all);
    for (const std::string &der : authorities) {
        PEM_write_bio(text.get(), PEM_STRING_X509, "", reinterpret_cast<const unsigned char *>(der.data()),
                      static_cast<long>(der.size()));
    }
    char *start = nullptr;
    const long size = BIO_get_mem_data(text.get(), &start);
    return {start, static_cast<size_t>(size)};
}

// Java's own format. It checks the digest only if a program gives a password, and the usual one is "changeit".
std::string as_java_key_store(const std::vector<std::string> &authorities) {
    constexpr uint64_t magic_and_version = 0xfeedfeed00000002;
    constexpr uint32_t trusted_certificate = 2;
    const auto text = [](const std::string &ascii) { return big_endian(ascii.size(), 2) + ascii; };
    std::string store = big_endian(magic_and_version, 8) + big_endian(authorities.size(), 4);
    for (const std::string &der : authorities) {
        store += big_endian(trusted_certificate, 4) + text(std::to_string(&der - authorities.data())) +
                 big_endian(0, 8) + text("X.509") + big_endian(der.size(), 4) + der;
    }
    std::string hashed;
    for (const char letter : std::string_view("changeit")) {
        hashed += big_endian(letter, 2);
    }
    hashed += "Mighty Aphrodite" + store;
    std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
    EVP_Digest(hashed.data(), hashed.size(), digest.data(), nullptr, EVP_sha1(), nullptr);
    return store.append(digest.begin(), digest.end());
}

} // namespace

std::vector<std::string> trusted_authorities(const std::vector<std::string> &from_settings) {
    std::error_code missing;
    std::set<std::string> files = {std::filesystem::canonical(X509_get_default_cert_file(), missing)};
    files.insert(from_settings.begin(), from_settings.end());
    for (const char *variable : sandbox::authority_variables) {
        if (const char *path = getenv(variable)) {
            files.insert(std::filesystem::canonical(path, missing));
        }
    }
    std::set<std::string> found;
    for (const std::string &path : files) {
        const Owned<BIO> file(BIO_new_file(path.c_str(), "r"), BIO_free_all);
        unsigned char *der = nullptr;
        for (long size = 0;
             file && PEM_bytes_read_bio(&der, &size, nullptr, PEM_STRING_X509, file.get(), nullptr, nullptr) == 1;) {
            found.emplace(der, der + size);
            OPENSSL_free(der);
        }
    }
    ERR_clear_error();
    return {found.begin(), found.end()};
}

Result<Bundles> Bundles::create(const std::string &directory) {
    const os::Fd opened = TRY(os::open_resolved(directory));
    Bundles bundles;
    bundles.pem_ = TRY(os::open_file(sandbox::pem_bundle, O_WRONLY | O_CREAT | O_EXCL, opened.get()));
    bundles.java_ = TRY(os::open_file(sandbox::java_bundle, O_WRONLY | O_CREAT | O_EXCL, opened.get()));
    signal(SIGIO, SIG_IGN); // which says that someone waits
    bundles.are_leased_ =
        fcntl(bundles.pem_.get(), F_SETLEASE, F_WRLCK) == 0 && fcntl(bundles.java_.get(), F_SETLEASE, F_WRLCK) == 0;
    return bundles;
}

// Closing a file ends its lease.
Result<> Bundles::write(const std::vector<std::string> &authorities) {
    TRY(os::write_all(std::exchange(pem_, {}).get(), as_pem(authorities)));
    return os::write_all(std::exchange(java_, {}).get(), as_java_key_store(authorities));
}

void remove_bundles(const std::string &directory) {
    if (const auto opened = os::open_resolved(directory)) {
        unlinkat(opened->get(), sandbox::pem_bundle, 0);
        unlinkat(opened->get(), sandbox::java_bundle, 0);
        rmdir(directory.c_str());
    }
}

} // namespace bulkhead::relay
