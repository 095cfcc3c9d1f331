// Caches what decide() allows. The rules never change, so neither does the verdict for a path.
#pragma once

#include "policy/decision/decide.h"
#include "sandbox/plan/plan.h"

#include <mutex>
#include <unordered_set>

namespace bulkhead::sandbox::supervisor {

class VerdictCache {
  public:
    explicit VerdictCache(const Plan &plan) : plan_(plan) {}

    // A refusal only if it is enforced.
    policy::Verdict ask(const policy::Question &question);

  private:
    void gather_names();
    void add_names_of(std::string_view path);
    // Whether no rule, root, mount or pattern has that name. All such names in one directory have the same verdict.
    [[nodiscard]] bool is_plain(std::string_view name) const;

    const Plan &plan_;
    std::once_flag has_names_;
    std::set<std::string, std::less<>> names_, globs_;
    std::mutex mutex_;
    std::unordered_set<std::string> allowed_;
};

} // namespace bulkhead::sandbox::supervisor
