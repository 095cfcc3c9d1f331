// The running kernel's BTF, and the checks of the programs against it. For this folder's sources only.
#pragma once

#include "base/result.h"

#include <bpf/btf.h>

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

struct bulkhead_bpf;

namespace bulkhead::kernel {

// Without typedefs and qualifiers.
const btf_type &plain_type(const btf &types, uint32_t id);
// The type of a structure's member, which may lie in an unnamed part of it. Null if there is none.
const btf_type *member_type(const btf &types, const btf_type &structure, std::string_view name);

class KernelTypes {
  public:
    static Result<KernelTypes> load();

    [[nodiscard]] const btf &types() const { return *types_; }
    [[nodiscard]] const btf_type *structure(std::string_view name) const; // or union; null if there is none
    [[nodiscard]] bool has_field(std::string_view structure, std::string_view name) const;
    [[nodiscard]] std::optional<int64_t> constant(std::string_view name) const; // only enumerators have one

    // Like "path* dentry* int". None if the kernel has no such function.
    [[nodiscard]] std::optional<std::string> arguments_of(std::string_view function) const;
    Result<std::vector<std::string>> hooks() const; // the names of the LSM hooks

  private:
    std::shared_ptr<btf> types_;
    // By name: libbpf's own search reads all 150,000 types each time.
    std::unordered_map<std::string_view, const btf_type *> structures_, functions_;
    std::unordered_map<std::string_view, int64_t> constants_;
};

// Whether a program in that section can attach. False if the kernel lacks an optional function. An error if it lacks
// a required one, or if the arguments are not those that the program reads.
Result<bool> check_attachment(const KernelTypes &kernel, std::string_view section);

// The kernel's hooks on files, inodes and paths that no program attaches to, and that are not known to need none.
Result<std::vector<std::string>> find_unknown_hooks(const KernelTypes &kernel);

// Checks the kernel's fields and constants that the programs use, before they load: libbpf finds a field's offset, but
// trusts its size, and leaves a missing one to the verifier. The object's own relocations list every such field.
Result<> check_fields(const KernelTypes &kernel, const bulkhead_bpf &skeleton);

} // namespace bulkhead::kernel
