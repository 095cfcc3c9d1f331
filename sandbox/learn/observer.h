// Turns what a command is about to try into the rights that it needs. A try that must fail, such
// as one step of a search along PATH, needs none.
#pragma once

#include "sandbox/learn/policy.h"
#include "sandbox/learn/trace.h"

namespace bulkhead::learn {

class Observer {
  public:
    void see(Use use, const std::string &path);

    [[nodiscard]] const Usage &usage() const { return usage_; }

  private:
    void need(std::string_view path, unsigned rights);
    void see_name(const std::string &path, bool is_new);
    void see_program(const std::string &path, int depth);

    Usage usage_;
    PathMap<bool> created_; // a rule cannot name these: the next run starts without them
};

} // namespace bulkhead::learn
