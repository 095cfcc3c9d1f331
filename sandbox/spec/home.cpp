#include "sandbox/spec/home.h"

#include "base/path.h"
#include "base/text.h"
#include "sandbox/checkout/checkout.h"
#include "site/resolve.h"

#include <unistd.h>

#include <algorithm>

namespace bulkhead::sandbox {
namespace {

std::vector<std::string> paths_in(const std::string &home, std::string_view names) {
    std::vector<std::string> paths;
    for (const std::string &name : home.empty() ? std::vector<std::string>() : split(names, ' ')) {
        paths.push_back(child_of(home, name));
    }
    return paths;
}

bool overlaps(const std::string &path, const std::vector<std::string> &files) {
    return std::ranges::any_of(files, [&](const std::string &file) {
        const std::string real = site::resolve(file).path;
        return is_within(path, file) || is_within(file, path) || is_within(path, real) || is_within(real, path);
    });
}

// The caller's variables say nothing of another user's home.
std::string folder_in(const std::string &home, const char *variable, const char *usual) {
    const std::string given = home == own_home() ? path_in_variable(variable) : "";
    return given.empty() ? child_of(home, usual) : given;
}

} // namespace

std::string path_in_variable(const char *variable) {
    const char *value = getenv(variable);
    return normal_path(value != nullptr ? value : "").value_or("");
}

std::string own_home() {
    return path_in_variable("HOME");
}

std::string config_home(const std::string &home) {
    return folder_in(home, "XDG_CONFIG_HOME", ".config");
}

std::string state_home(const std::string &home) {
    return folder_in(home, "XDG_STATE_HOME", ".local/state");
}

std::string cargo_home(const std::string &home) {
    return folder_in(home, "CARGO_HOME", ".cargo");
}

std::vector<std::string> global_git_files(const std::string &home) {
    std::vector<std::string> files;
    if (!home.empty()) {
        files = paths_in(config_home(home), "git/ignore git/attributes git/config");
        files.push_back(folder_in(home, "GIT_CONFIG_GLOBAL", ".gitconfig"));
    }
    std::erase_if(files,
                  [](const std::string &file) { return access(file.c_str(), F_OK) != 0 || file == "/dev/null"; });
    return files;
}

GitConfig global_git_config(const std::string &home) {
    GitConfig config;
    for (const std::string &file : global_git_files(home)) {
        if (file.ends_with("/ignore") || file.ends_with("/attributes")) {
            (file.ends_with("/ignore") ? config.excludes : config.mentioned).push_back(file);
        } else {
            config.read(file, home);
        }
    }
    return config;
}

policy::Entries read_only_in(const std::string &home, const std::vector<std::string> &paths) {
    policy::Entries entries;
    const policy::Origin origin = developer_origin;
    for (const std::string &path : paths) {
        // A setting that names the home itself must not grant it.
        if (path.starts_with('/') && access(path.c_str(), F_OK) == 0 &&
            !is_within(home, normal_path(path).value_or(path))) {
            entries.push_back({policy::Kind::read_only, normal_path(path).value_or(path), origin, true});
        }
    }
    return entries;
}

policy::Entries tools_in_home(const std::string &home) {
    return read_only_in(
        home,
        paths_in(
            home,
            "bin .local/bin .local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs "
            ".local/pipx/venvs .local/share/mise .local/share/fnm .pyenv .rustup .cargo/bin .nvm .volta .npm-global "
            ".bun/bin .deno/bin go/bin .asdf .sdkman/candidates .rbenv miniconda3 anaconda3 miniforge3"));
}

bool holds_keys(const std::string &path, const std::string &home) {
    return overlaps(path, keys_in_home(home));
}

bool holds_start_up_files(const std::string &path, const std::string &home) {
    return overlaps(path, start_up_files_in_home(home));
}

std::vector<std::string> keys_in_home(const std::string &home) {
    return paths_in(
        home,
        ".ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .git-credentials .password-store "
        ".bash_history .zsh_history .cargo/credentials.toml .cache/huggingface/token .config/gcloud "
        ".config/gh .config/git/credentials .local/share/keyrings .mozilla .claude/.credentials.json .codex/auth.json "
        ".gemini/oauth_creds.json .local/share/opencode/auth.json .local/state/bulkhead .config/pip .pip");
}

std::vector<std::string> start_up_files_in_home(const std::string &home) {
    return paths_in(
        home, ".profile .bashrc .bash_profile .bash_login .bash_logout .zshenv .zprofile .zshrc .gitconfig "
              ".config/git .config/fish .config/autostart .config/systemd .local/bin bin .config/bulkhead "
              ".claude .claude.json .codex .gemini .config/opencode "
              ".claude/settings.json .claude/hooks .claude/plugins .claude/agents .claude/commands .claude/skills "
              ".codex/config.toml .codex/hooks.json .gemini/settings.json .gemini/extensions");
}

} // namespace bulkhead::sandbox
