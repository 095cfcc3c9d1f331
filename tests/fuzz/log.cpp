// A line for `denials --from`. What is read from it must survive being written and read again.
#include "denials/denial.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {

void try_log(const std::string &input) {
    denials::parse_time(input);
    if (const auto denial = denials::parse_json_line(input)) {
        const std::string line = denials::json_line(*denial);
        const auto again = denials::parse_json_line(line);
        require(again && denials::json_line(*again) == line);
    }
}

} // namespace bulkhead::fuzz
