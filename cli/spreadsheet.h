// Prints CSV in which a spreadsheet takes every name for text, and never for a formula, a number or a date.
#pragma once

#include "cli/output.h"

namespace bulkhead::cli {

class Spreadsheet {
  public:
    void print_heads(const std::vector<std::string> &heads);
    void print(const Json &object); // the first one's keys are the heads

  private:
    bool has_heads_ = false;
};

} // namespace bulkhead::cli
