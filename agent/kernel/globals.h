// The global variables of an earlier release's programs, found by their names in its BTF.
#pragma once

#include "base/result.h"

#include <cstring>
#include <map>
#include <memory>
#include <span>

namespace bulkhead::kernel {

class Globals {
  public:
    static Result<Globals> open(const std::string &pinned_map);

    // An array that has grown since is filled up with zeros.
    template <typename T> Result<T> get(const std::string &name) const {
        const std::span<char> bytes = TRY(bytes_of(name, 1, sizeof(T)));
        T value{};
        std::memcpy(&value, bytes.data(), bytes.size());
        return value;
    }

    // The variable itself, which the programs go on using.
    template <typename T> Result<T *> find(const std::string &name) const {
        return reinterpret_cast<T *>(TRY(bytes_of(name, sizeof(T), sizeof(T))).data());
    }

  private:
    Result<std::span<char>> bytes_of(const std::string &name, size_t least, size_t most) const;

    std::shared_ptr<void> mapping_;
    std::map<std::string, std::span<char>> variables_;
};

} // namespace bulkhead::kernel
