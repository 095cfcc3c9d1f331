#include "sandbox/spec/home.h"

#include "base/path.h"
#include "base/text.h"
#include "sandbox/checkout/checkout.h"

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

std::string path_from(const char *variable) {
    const char *value = getenv(variable);
    return normal_path(value != nullptr ? value : "").value_or("");
}

} // namespace

std::string own_home() {
    return path_from("HOME");
}

std::vector<std::string> global_git_files(const std::string &home) {
    std::vector<std::string> files = paths_in(home, ".gitconfig");
    const std::string folder = home == own_home() ? path_from("XDG_CONFIG_HOME") : "";
    std::ranges::move(paths_in(folder.empty() && !home.empty() ? child_of(home, ".config") : folder,
                               "git/config git/ignore git/attributes"),
                      std::back_inserter(files));
    std::erase_if(files, [](const std::string &file) { return access(file.c_str(), F_OK) != 0; });
    return files;
}

GitConfig global_git_config(const std::string &home) {
    GitConfig config;
    for (const std::string &file : global_git_files(home)) {
        file.ends_with("config") ? config.read(file, home) : config.mentioned.push_back(file);
    }
    return config;
}

policy::Entries tools_in_home(const std::string &home, const GitConfig &git) {
    std::vector<std::string> paths = paths_in(
        home, "bin .local/bin .local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs "
              ".local/pipx/venvs .local/share/mise .local/share/fnm .pyenv .rustup .cargo/bin .nvm .volta .npm-global "
              ".bun/bin .deno/bin go/bin .asdf .sdkman/candidates .rbenv miniconda3 anaconda3 miniforge3");
    // cargo stops if it finds this above a checkout and cannot read it.
    std::ranges::copy_if(paths_in(home, ".cargo/config.toml"), std::back_inserter(paths), [](const std::string &file) {
        return read_file_head(file).find("token") == std::string::npos;
    });
    for (const auto *files : {&git.files, &git.mentioned, &git.hooks}) {
        std::ranges::copy(*files, std::back_inserter(paths));
    }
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

std::vector<std::string> keys_in_home(const std::string &home) {
    return paths_in(home,
                    ".ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .git-credentials .password-store "
                    ".bash_history .zsh_history .cargo/credentials.toml .cache/huggingface/token .config/gcloud "
                    ".config/gh .config/git/credentials .local/share/keyrings .mozilla");
}

std::vector<std::string> start_up_files_in_home(const std::string &home) {
    return paths_in(home, ".profile .bashrc .bash_profile .bash_login .bash_logout .zshenv .zprofile .zshrc .gitconfig "
                          ".config/git .config/fish .config/autostart .config/systemd .local/bin bin");
}

} // namespace bulkhead::sandbox
