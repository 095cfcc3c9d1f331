// The short texts: the gateway's conditions, ranges and names, and lengths of time and sizes.
#include "base/text.h"
#include "gateway/files.h"
#include "gateway/names_in_text.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {

void try_headers(const std::string &input) {
    constexpr uint64_t size = 1000;
    const gateway::Validators file{"\"tag\"", 1'000'000'000};
    http::Request request{.method = "GET"};
    for (const std::string &line : split(input, '\n')) {
        const size_t colon = std::min(line.find(':'), line.size() - 1);
        request.headers.emplace(line.substr(0, colon), trimmed(std::string_view(line).substr(colon + 1)));
    }
    gateway::status_by_conditions(request, file);
    const auto range = gateway::range_to_send(request, file, size);
    require(!range || range->end <= size);

    const std::string spelled = gateway::escaped_name(input);
    require(is_utf8(spelled) && gateway::unescaped_name(spelled) == input);
    require(quote(input).find_first_of("\n\r\x1b") == std::string::npos);
    require(parse_duration(input).value_or(std::chrono::seconds()).count() >= 0);
    static_cast<void>(parse_size(input));
}

} // namespace bulkhead::fuzz
