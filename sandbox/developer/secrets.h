// Finds the secrets in the text of settings files: git's, npm's, pip's and cargo's. No system calls.
#pragma once

#include "policy/decision/network.h"

namespace bulkhead::sandbox {

struct Url {
    std::string scheme, userinfo; // the latter as it is written
    policy::Destination server;   // its host is empty if it is malformed
    size_t authority = 0;         // where the userinfo, or else the host, starts in the text

    [[nodiscard]] bool is_web() const { return scheme == "http" || scheme == "https"; }
    // A token often stands in the place of the user's name, though not for ssh.
    [[nodiscard]] bool has_secret() const {
        return !userinfo.empty() && (scheme != "ssh" || userinfo.find(':') != std::string::npos);
    }
};

std::vector<Url> urls_in(std::string_view text);

// Replaces each userinfo that is a secret. An empty replacement removes it.
std::string with_userinfo(std::string text, const std::function<std::string(const Url &)> &replacement);
std::string without_userinfo(std::string text);

struct SettingLine {
    std::string text;                // without its newline
    std::string section, key, value; // a line that continues a value has the key of the line before
    bool is_comment = false;
};

std::vector<SettingLine> setting_lines(std::string_view text);

// Whether the whole value is to be hidden, and not only a URL's userinfo.
bool is_secret_setting(std::string_view key, std::string_view value);

// A repository's `config`, as a workload reads it.
std::string without_secrets(std::string_view text);
// Puts the lines that without_secrets() has changed in `original` back into what git has made of its result.
std::string with_secrets_of(std::string_view original, std::string_view edited);

} // namespace bulkhead::sandbox
