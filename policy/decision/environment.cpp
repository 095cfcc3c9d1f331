#include "policy/decision/environment.h"

#include "base/text.h"

#include <fnmatch.h>

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr std::string_view harmless_variables =
    // The terminal, the locale and the user.
    "TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION TERMINFO TERMINFO_DIRS NO_COLOR FORCE_COLOR COLUMNS LINES LANG "
    "LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME LOCALE_ARCHIVE TZ USER LOGNAME "
    "SHELL EDITOR VISUAL PAGER CI GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME "
    "GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE GIT_EDITOR GIT_PAGER "
    // Directories.
    "PATH HOME PWD TMPDIR TMP TEMP XDG_*_HOME XDG_*_DIRS XDG_RUNTIME_DIR BULKHEAD_SOCKET BULKHEAD_CONFIG "
    "BULKHEAD_PROJECT "
    // Toolchains.
    "CC CXX FC CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH "
    "MAKEFLAGS MANPATH VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_ROOT PYENV_VERSION PYTHONPATH NVM_DIR "
    "NODE_PATH "
    "VOLTA_HOME PNPM_HOME BUN_INSTALL ASDF_DIR ASDF_DATA_DIR CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS GOPATH "
    "GOROOT GOFLAGS JAVA_HOME CUDA_HOME CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES OMP_NUM_THREADS "
    // The way to the network.
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR "
    "NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS";

} // namespace

VariableVerdict decide_variable(const Environment &environment, const std::string &name) {
    const auto matches = [&](const std::string &glob) { return fnmatch(glob.c_str(), name.c_str(), 0) == 0; };
    if (const auto found = environment.set.find(name); found != environment.set.end()) {
        return {VariableFate::set, found->second.origin.text()};
    }
    if (!environment.is_filtered) {
        return {VariableFate::kept, "the command inherits every variable"};
    }
    if (const auto found = std::ranges::find_if(environment.keep, matches, &Environment::Text::text);
        found != environment.keep.end()) {
        return {VariableFate::kept, found->origin.text()};
    }
    static const std::vector<std::string> harmless = split(harmless_variables, ' ');
    return std::ranges::any_of(harmless, matches) && !is_secret_name(name)
               ? VariableVerdict{VariableFate::harmless, "the list of harmless variables"}
               : VariableVerdict{VariableFate::dropped, environment.origin.text()};
}

bool is_secret_name(std::string_view name) {
    std::string lower = in_lower_case(name);
    for (const char *harmless : {"author", "signingkey", "keyword", "credential-provider", "credential_provider"}) {
        lower = replaced(lower, harmless, "");
    }
    return lower.ends_with("pat") || lower.ends_with("otp") ||
           std::ranges::any_of(std::array{"token", "pass", "secret", "auth", "key", "cookie", "header", "credential"},
                               [&](const char *word) { return lower.find(word) != std::string::npos; });
}

} // namespace bulkhead::policy
