#include "sandbox/relay/opening.h"

#include "base/text.h"
#include "sandbox/relay/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace bulkhead::relay {
namespace {

constexpr size_t max_opening_size = 64 << 10;
constexpr size_t max_method_size = 32;

// OpenSSL calls this for each whole ClientHello, whether or not it has a name.
int note_server_name(SSL *tls, int * /*alert*/, void * /*unused*/) {
    auto &opening = *static_cast<Opening *>(SSL_get_app_data(tls));
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    opening.server_name = in_lower_case(name != nullptr ? name : "");
    opening.speech = Speech::tls;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

void read_client_hello(Opening &opening) {
    static SSL_CTX *const context = [] {
        SSL_CTX *made = SSL_CTX_new(TLS_server_method());
        SSL_CTX_set_security_level(made, 0); // versions and ciphers are the two ends' own business
        SSL_CTX_set_min_proto_version(made, 0);
        SSL_CTX_set_tlsext_servername_callback(made, note_server_name);
        return made;
    }();
    const Owned<SSL> tls(SSL_new(context), SSL_free);
    BIO *input = BIO_new_mem_buf(opening.held.data(), static_cast<int>(opening.held.size()));
    BIO_set_mem_eof_return(input, -1);
    SSL_set_bio(tls.get(), input, BIO_new(BIO_s_null()));
    SSL_set_app_data(tls.get(), &opening);
    if (SSL_get_error(tls.get(), SSL_accept(tls.get())) != SSL_ERROR_WANT_READ && opening.speech != Speech::tls) {
        opening.speech = Speech::malformed;
    }
    ERR_clear_error();
}

// Servers forgive much in a request's line, so whatever looks like one counts as HTTP.
Speech speech_of_text(std::string_view bytes) {
    const std::string_view text = bytes.substr(std::min(bytes.find_first_not_of("\r\n \t"), bytes.size()));
    const size_t word_size =
        std::ranges::find_if_not(text,
                                 [](unsigned char byte) { return isalpha(byte) != 0 || byte == '-' || byte == '_'; }) -
        text.begin();
    if (word_size > max_method_size ||
        (word_size < text.size() && (word_size == 0 || isspace(static_cast<unsigned char>(text[word_size])) == 0))) {
        return Speech::other;
    }
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) {
        return Speech::undecided;
    }
    const std::string line = in_lower_case(trimmed(text.substr(0, end)));
    const std::string_view last_word = std::string_view(line).substr(line.find_last_of(" \t\v\f\r") + 1);
    const bool is_request = (last_word.starts_with("http/") || line.find(" http/") != std::string::npos);
    return is_request && line != "pri * http/2.0" ? Speech::http : Speech::other;
}

} // namespace

void Opening::from_client(std::string_view bytes) {
    constexpr char handshake_record = 22;
    held += bytes;
    if (held.starts_with(handshake_record) && (held.size() == 1 || held[1] == 3)) {
        read_client_hello(*this);
    } else {
        speech = speech_of_text(held);
    }
    if (speech == Speech::undecided && held.size() > max_opening_size) {
        speech = Speech::malformed;
    }
    is_done = speech != Speech::undecided;
}

} // namespace bulkhead::relay
