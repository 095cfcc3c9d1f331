#include "sandbox/developer/settings.h"

#include "base/text.h"
#include "policy/decision/environment.h"
#include "policy/decision/requests.h"
#include "sandbox/spec/home.h"

#include <unistd.h>
#include <yaml-cpp/binary.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

// Other sections are other programs', whose secrets may have any name. `credential` runs helpers that hold secrets.
constexpr std::string_view git_sections =
    "add advice alias am apply author blame branch checkout clean color column commit committer core diff difftool "
    "feature fetch filter format gc gpg grep help http i18n index init interactive lfs log merge mergetool notes pack "
    "pager pretty protocol pull push rebase remote rerere safe stash status submodule tag transfer url user "
    "versionsort worktree";

bool ends_with_any(std::string_view key, std::initializer_list<std::string_view> endings) {
    const std::string plain = replaced(in_lower_case(key), "_", "-");
    return std::ranges::any_of(endings, [&](std::string_view ending) { return plain.ends_with(ending); });
}

bool names_mirror(std::string_view key) {
    return ends_with_any(key, {"registry", "index", "index-url", "find-links", "goproxy"});
}

std::string unquoted(std::string_view value) {
    const bool is_quoted = starts_with_any(value, {"\"", "'"});
    return std::string(is_quoted ? value.substr(1, value.find(value.front(), 1) - 1) : value);
}

// As npm does.
std::string with_variables(std::string text) {
    for (size_t start = 0, end = 0;
         (start = text.find("${", start)) != std::string::npos && (end = text.find('}', start)) != std::string::npos;) {
        const char *given = getenv(replaced(text.substr(start + 2, end - start - 2), "?", "").c_str());
        const std::string_view value = given != nullptr ? given : "";
        text.replace(start, end + 1 - start, value);
        start += value.size();
    }
    return text;
}

std::string quoted_for_git(std::string_view text) {
    return '"' + replaced(replaced(replaced(text, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n") + '"';
}

// Of `https://host/`, `ssh://user@host/` or `user@host:`.
std::string host_in(const std::string &address) {
    const std::vector<Url> urls = urls_in(address);
    const std::string login = address.substr(0, address.find(':'));
    return urls.empty() ? in_lower_case(login.substr(login.find('@') + 1)) : urls.front().server.host;
}

class SettingsReader {
  public:
    SettingsReader(const Checkout &checkout, const policy::RuleSet &listed, bool has_relay)
        : checkout_(checkout), listed_(listed), has_relay_(has_relay) {}

    UserSettings run() {
        const std::string &home = checkout_.home;
        copy_last_of("NPM_CONFIG_USERCONFIG", {in_home(".npmrc"), path_in_variable("NPM_CONFIG_USERCONFIG"),
                                               path_in_variable("npm_config_userconfig")});
        find_mirrors(setting_lines(read_file_head("/etc/pip.conf")), "/etc/pip.conf");
        copy_last_of("PIP_CONFIG_FILE",
                     {in_home(".pip/pip.conf"), home.empty() ? "" : config_home(home) + "/pip/pip.conf",
                      path_in_variable("PIP_CONFIG_FILE")});
        const std::vector<SettingLine> variables = variables_as_settings();
        find_mirrors(variables, "");
        copy_cargo_files();
        for (const SettingLine &line : variables) {
            if (std::optional<std::string> value = value_for_workload(line, line.key)) {
                found_.variables[line.key] = std::move(*value);
            }
        }
        copy_git_settings();
        return std::move(found_);
    }

  private:
    [[nodiscard]] std::string in_home(std::string_view name) const {
        return checkout_.home.empty() ? "" : child_of(checkout_.home, name);
    }

    [[nodiscard]] bool is_granted(const std::string &file) const {
        return (policy::rights_at(listed_, file) & BH_READ) != 0;
    }

    void copy_last_of(const char *variable, std::vector<std::string> files) {
        std::erase(files, "");
        std::ranges::copy(files, std::back_inserter(found_.sources));
        std::erase_if(files, [](const std::string &file) { return access(file.c_str(), R_OK) != 0; });
        if (files.empty()) {
            return;
        }
        std::string copy = copy_of(files.back());
        if (is_granted(files.back())) {
            found_.variables[variable] = files.back();
        } else {
            found_.copies[variable] = std::move(copy);
        }
    }

    void copy_cargo_files() {
        const std::string folder = checkout_.home.empty() ? "" : cargo_home(checkout_.home);
        for (const std::string name : {"config", "config.toml", "credentials", "credentials.toml"}) {
            if (!folder.empty()) {
                const std::string &file = found_.sources.emplace_back(child_of(folder, name));
                if (access(file.c_str(), R_OK) == 0) {
                    found_.cargo_files[name] = copy_of(file);
                }
            }
        }
    }

    // Cargo's variables go by the same sections as its files.
    static std::vector<SettingLine> variables_as_settings() {
        constexpr std::string_view registries = "CARGO_REGISTRIES_";
        std::vector<SettingLine> lines;
        for (char **each = environ; each != nullptr && *each != nullptr; each++) {
            const std::string_view text = *each;
            const std::string name(text.substr(0, text.find('=')));
            if (name == text || ends_with_any(name, {"userconfig", "config-file"}) ||
                !starts_with_any(in_upper_case(name), {"NPM_CONFIG_", "PIP_", "UV_", "CARGO_", "GOPROXY", "GOSUMDB"})) {
                continue;
            }
            const std::string section =
                name.starts_with(registries)
                    ? "registries." + name.substr(registries.size(), name.rfind('_') - registries.size())
                    : "";
            lines.push_back({"", section, name, std::string(text.substr(name.size() + 1))});
        }
        return lines;
    }

    std::string copy_of(const std::string &file) {
        const std::string text = read_file_head(file);
        std::vector<SettingLine> lines = setting_lines(text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text);
        std::erase_if(lines, [](const SettingLine &line) { return line.is_comment; });
        for (SettingLine &line : lines) {
            if (names_mirror(line.key) || is_secret_setting(line.key, "")) {
                line.text = with_variables(std::move(line.text));
                line.value = with_variables(std::move(line.value));
            }
        }
        find_mirrors(lines, quote(file));
        std::string copy;
        for (const SettingLine &line : lines) {
            if (const std::optional<std::string> value = value_for_workload(line, quote(file))) {
                const size_t at = line.text.rfind(line.value);
                copy += without_userinfo(line.text.substr(0, at)) + *value + '\n';
            }
        }
        return copy;
    }

    static std::string section_of(const SettingLine &line) {
        return replaced(replaced(in_lower_case(line.section), "-", "_"), "\"", "");
    }

    void add_mirror(const Url &url, const std::string &origin) {
        if (url.is_web() && !url.server.host.empty()) {
            found_.mirrors.push_back({server_of(url), origin});
            servers_.emplace(url.server.text(), url);
        }
    }

    void find_mirrors(const std::vector<SettingLine> &lines, const std::string &file) {
        for (const SettingLine &line : lines) {
            for (const Url &url :
                 names_mirror(line.key) && !line.is_comment ? urls_in(line.value) : std::vector<Url>()) {
                add_mirror(url, file.empty() ? line.key : file);
                if (line.section.starts_with("registries.") || line.key == "registry") {
                    registries_.insert_or_assign(section_of(line), url);
                }
            }
        }
    }

    // npm writes `//HOST/PATH/:_authToken`, with no scheme. A checkout's own .npmrc may be what names that registry.
    std::optional<Url> server_for_token(const SettingLine &line, const std::string &origin) {
        const size_t start = line.key.find("//");
        if (start == std::string::npos) {
            const auto found = registries_.find(section_of(line));
            return found != registries_.end() && (!line.text.empty() || !line.section.empty())
                       ? std::optional(found->second)
                       : std::nullopt;
        }
        const std::string address = line.key.substr(start, line.key.rfind(':') - start);
        for (const char *scheme : {"https:", "http:"}) {
            if (const auto found = servers_.find(urls_in(scheme + address).front().server.text());
                found != servers_.end()) {
                return found->second;
            }
        }
        Url url = urls_in("https:" + address).front();
        add_mirror(url, origin);
        return url;
    }

    // Empty where no relay can put the value in.
    std::string placeholder_for(const Url &url, std::string value, const std::string &origin, bool is_pair) {
        if (!url.is_web() || url.server.host.empty() || value.empty()) {
            return "";
        }
        if (!has_relay_) {
            if (!ends_with_any(url.server.host, {"registry.npmjs.org", "pypi.org"})) { // which need none to download
                found_.notes.push_back(fmt::format("{}: the token for {} is left out, since only the relay can add it; "
                                                   "use `bulkhead code`, or --allow-host",
                                                   origin, url.server.host));
            }
            return "";
        }
        const policy::Destination server = server_of(url);
        return found_.credentials
            .emplace_back(policy::Credential{
                .variable = fmt::format("setting-{}{}", found_.credentials.size(), is_pair ? ":password" : ""),
                .hosts = {server.host},
                .origin = origin,
                .plain_ports = url.scheme == "http" ? std::vector{server.port} : std::vector<uint16_t>(),
                .value = std::move(value)})
            .placeholder();
    }

    std::string with_placeholders(const std::string &text, const std::string &origin) {
        return with_userinfo(text, [&](const Url &url) {
            const std::string pair = url.userinfo + (url.userinfo.find(':') == std::string::npos ? ":" : "");
            return placeholder_for(url, percent_decoded(pair, policy::UrlPart::other).value_or(pair), origin, true);
        });
    }

    // None if the workload does not get the setting.
    std::optional<std::string> value_for_workload(const SettingLine &line, const std::string &origin) {
        if (names_mirror(line.key) && !is_secret_setting("", line.value)) {
            return with_placeholders(line.value, origin);
        }
        if (has_relay_ && ends_with_any(line.key, {"proxy"})) { // the relay is the only way out
            return std::nullopt;
        }
        if (ends_with_any(line.key, {"cafile", "cainfo", "cert"}) && unquoted(line.value).starts_with('/') &&
            read_file_head(unquoted(line.value)).find("PRIVATE KEY") == std::string::npos) {
            found_.authorities.push_back(unquoted(line.value));
        }
        if (!is_secret_setting(line.key, line.value)) {
            return without_userinfo(line.value);
        }
        if (names_mirror(line.key)) {
            found_.notes.push_back(
                fmt::format("{}: {} is left out, since its URL holds a token", origin, quote(line.key)));
        }
        const auto server =
            ends_with_any(line.key, {"token", "-auth", "-password"}) ? server_for_token(line, origin) : std::nullopt;
        return server ? token_for_workload(line, *server, origin) : std::nullopt;
    }

    std::optional<std::string> token_for_workload(const SettingLine &line, const Url &server,
                                                  const std::string &origin) {
        std::string secret = unquoted(line.value);
        const bool is_encoded = ends_with_any(line.key, {"-auth", "-password"});
        if (is_encoded) {
            const std::vector<unsigned char> bytes = YAML::DecodeBase64(secret);
            secret.assign(bytes.begin(), bytes.end());
        }
        std::string text = placeholder_for(server, secret, origin, ends_with_any(line.key, {"-auth"}));
        if (text.empty()) {
            return std::nullopt;
        }
        text =
            is_encoded ? YAML::EncodeBase64(reinterpret_cast<const unsigned char *>(text.data()), text.size()) : text;
        return starts_with_any(line.value, {"\"", "'"}) ? '"' + text + '"' : text;
    }

    // A URL that stands in for another host's is a mirror. A token for the host itself would open all of the user's
    // repositories there.
    std::string subsection_for_workload(const GitSetting &setting, const std::string &subsection,
                                        const std::string &origin) {
        const std::vector<Url> urls = urls_in(subsection);
        const std::string replaced_host = host_in(setting.value);
        if (!setting.key.starts_with("url.") || !setting.key.ends_with(".insteadof") || urls.empty() ||
            replaced_host == urls.front().server.host || replaced_host.find('.') == std::string::npos) {
            return without_userinfo(subsection);
        }
        add_mirror(urls.front(), origin);
        return with_placeholders(subsection, origin);
    }

    // One file, with what git includes for this checkout.
    void copy_git_settings() {
        std::vector<std::string> files = global_git_files(checkout_.home);
        std::erase_if(files, [](const std::string &file) { return ends_with_any(file, {"/ignore", "/attributes"}); });
        if (files.empty()) {
            return;
        }
        const std::string origin = quote(files.back());
        std::string includes = "[include]\n";
        for (const std::string &file : files) {
            includes += fmt::format("path = {}\n", quoted_for_git(file));
        }
        const auto settings = settings_with_includes(includes, checkout_.home, checkout_.git_dir);
        found_.has_git_secrets = !settings;
        std::string copy;
        static const std::vector<std::string> sections = split(git_sections, ' ');
        for (const GitSetting &setting : settings.value_or(std::vector<GitSetting>())) {
            const size_t first = setting.key.find('.');
            const size_t last = setting.key.rfind('.');
            const std::string section = setting.key.substr(0, first);
            if (std::ranges::count(sections, section) == 0) {
                found_.has_git_secrets |= !starts_with_any(section, {"include", "credential"});
            } else if (const auto value =
                           value_for_workload({"", "", setting.key.substr(last + 1), setting.value}, origin)) {
                const std::string subsection =
                    first == last ? ""
                                  : ' ' + quoted_for_git(subsection_for_workload(
                                              setting, setting.key.substr(first + 1, last - first - 1), origin));
                copy += fmt::format("[{}{}]\n\t{} = {}\n", section, subsection, setting.key.substr(last + 1),
                                    quoted_for_git(*value));
            }
        }
        if (is_granted(files.back())) {
            found_.has_git_secrets = false; // git needs the files that it includes
            found_.variables["GIT_CONFIG_GLOBAL"] = files.back();
        } else {
            found_.copies["GIT_CONFIG_GLOBAL"] = std::move(copy);
        }
    }

    const Checkout &checkout_;
    const policy::RuleSet &listed_;
    bool has_relay_;
    UserSettings found_;
    std::map<std::string, Url> servers_;    // the mirrors, by HOST:PORT
    std::map<std::string, Url> registries_; // by the section whose token is for it
};

} // namespace

policy::Destination server_of(const Url &url) {
    const bool is_loopback = std::ranges::count(std::array{"localhost", "127.0.0.1", "::1"}, url.server.host) != 0;
    return {is_loopback ? "localhost" : url.server.host, url.server.port};
}

UserSettings read_user_settings(const Checkout &checkout, const policy::RuleSet &listed, bool has_relay) {
    return SettingsReader(checkout, listed, has_relay).run();
}

} // namespace bulkhead::sandbox
