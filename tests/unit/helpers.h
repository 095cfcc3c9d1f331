// What the unit tests share.
#pragma once

#include "config/files.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

namespace bulkhead {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

template <typename T> std::string error_of(const Result<T> &result) {
    return result ? "no error" : result.error().message;
}

template <typename T> T must(Result<T> result) {
    if (!result) {
        throw std::runtime_error(result.error().message);
    }
    return take(result);
}

inline Result<policy::SandboxPolicy> sandbox_of(const std::string &text, const policy::Variables &variables = {}) {
    return policy::parse_sandbox_policy(TRY(policy::parse_yaml(text, "p.yaml")), variables);
}

// Takes the inside of a `filesystem_policy`, and includes no preset unless it says so.
inline policy::Entries entries_of(const std::string &section) {
    const std::string include = section.find("include") == std::string::npos ? "include: [], " : "";
    return must(sandbox_of("filesystem_policy: {" + include + section + "}")).filesystem.with_presets();
}

class Folder {
  public:
    Folder(std::initializer_list<std::pair<std::string, std::string>> files = {})
        : path_(std::filesystem::canonical(testing::TempDir()) / "bulkhead-XXXXXX") {
        if (mkdtemp(path_.data()) == nullptr) {
            throw std::runtime_error("cannot make a temporary folder");
        }
        for (const auto &[name, text] : files) {
            write(name, text);
        }
    }
    Folder(const Folder &) = delete;
    Folder &operator=(const Folder &) = delete;
    ~Folder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    void write(const std::string &name, const std::string &text) const {
        std::filesystem::create_directories(std::filesystem::path(*this / name).parent_path());
        std::ofstream(*this / name) << text;
    }
    std::string operator/(const std::string &name) const { return path_ + "/" + name; }
    [[nodiscard]] const std::string &path() const { return path_; }

  private:
    std::string path_;
};

} // namespace bulkhead
