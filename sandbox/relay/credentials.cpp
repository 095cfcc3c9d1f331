#include "sandbox/relay/credentials.h"

#include "base/text.h"

#include <openssl/evp.h>

#include <algorithm>

namespace bulkhead::relay {
namespace {

constexpr std::array authenticating_headers = {"authorization",  "x-api-key",     "api-key",     "apikey",
                                               "x-goog-api-key", "private-token", "x-auth-token"};
constexpr std::string_view basic_scheme = "basic ";
constexpr size_t least_size_to_mask = 8; // a shorter text could be in a response by chance
constexpr size_t max_forms = 64;

// Empty if it is malformed.
std::string from_base64(std::string_view text) {
    std::string bytes(text.size(), '\0');
    const int size =
        EVP_DecodeBlock(reinterpret_cast<unsigned char *>(bytes.data()),
                        reinterpret_cast<const unsigned char *>(text.data()), static_cast<int>(text.size()));
    bytes.resize(std::max<ptrdiff_t>(size - std::ranges::count(text, '='), 0));
    return bytes;
}

// Git fetches by POST. A header may stand in for the method.
bool is_download(const Request &request) {
    const bool overrides =
        std::ranges::any_of(method_headers, [&](const char *name) { return !request.values_of(name).empty(); });
    const bool fetches = request.method == "POST" && request.target.ends_with("/git-upload-pack") &&
                         request.target.find_first_of("?#;") == std::string::npos;
    return !overrides && (request.method == "GET" || request.method == "HEAD" || fetches);
}

} // namespace

std::string to_base64(std::string_view bytes) {
    std::string text(bytes.size() / 3 * 4 + 5, '\0');
    text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char *>(text.data()),
                                reinterpret_cast<const unsigned char *>(bytes.data()), static_cast<int>(bytes.size())));
    return text;
}

Result<Credentials> Credentials::from_environment(const std::vector<policy::Credential> &credentials) {
    std::vector<Secret> secrets;
    for (const policy::Credential &credential : credentials) {
        const char *given = credential.value.empty() ? getenv(credential.variable.c_str()) : credential.value.c_str();
        const std::string_view value = trimmed(given != nullptr ? given : "");
        if (std::ranges::any_of(value, [](unsigned char byte) { return iscntrl(byte) != 0; })) {
            return fail("{}: {} has several lines or a control character, and so cannot go into a header",
                        credential.origin, credential.variable);
        }
        if (!value.empty()) {
            secrets.push_back({credential, std::string(value)});
        }
    }
    return Credentials(std::move(secrets));
}

Credentials Credentials::only_for(std::string_view host) const {
    std::vector<Secret> own = secrets_;
    std::erase_if(own, [&](const Secret &secret) { return !secret.credential.is_for(host); });
    return Credentials(std::move(own));
}

Credentials Credentials::without_tls(const policy::Destination &destination) const {
    Credentials own = only_for(destination.host);
    std::erase_if(own.secrets_, [&](const Secret &secret) {
        return std::ranges::count(secret.credential.plain_ports, destination.port) == 0;
    });
    return own;
}

void Credentials::fill_in(Request &request) {
    if (request.method == "TRACE") { // whose answer is the request
        return;
    }
    const auto remember = [&](const std::string &form) {
        if (form.size() >= least_size_to_mask && sent_.size() < max_forms && std::ranges::count(sent_, form) == 0) {
            sent_.push_back(form);
        }
    };
    for (auto &[name, value] : request.headers) {
        const std::string lower_name = in_lower_case(name);
        for (const auto &[credential, real] : secrets_) {
            if (lower_name != credential.header && std::ranges::count(authenticating_headers, lower_name) == 0) {
                continue;
            }
            if (!credential.value.empty() && !is_download(request)) {
                continue;
            }
            const bool is_basic = in_lower_case(value).starts_with(basic_scheme);
            const std::string plain = is_basic ? from_base64(trimmed(value.substr(basic_scheme.size()))) : value;
            if (const std::string filled = replaced(plain, credential.placeholder(), real); filled != plain) {
                value = is_basic ? "Basic " + to_base64(filled) : filled;
                remember(real);
                remember(is_basic ? to_base64(filled) : real);
            }
        }
    }
}

// Nothing is held back, so of a value that spans two pieces only the rest is overwritten.
void Credentials::mask(std::string &piece) {
    if (sent_.empty()) {
        return;
    }
    const std::string window = tail_ + piece;
    size_t longest = 0;
    for (const std::string &form : sent_) {
        longest = std::max(longest, form.size());
        for (size_t at = 0; (at = window.find(form, at)) != std::string::npos; at++) {
            for (size_t index = std::max(at, tail_.size()); index < at + form.size(); index++) {
                piece[index - tail_.size()] = '*';
            }
        }
    }
    tail_ = window.substr(window.size() - std::min(window.size(), longest));
}

} // namespace bulkhead::relay
