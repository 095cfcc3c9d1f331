// What the agent accepts from its socket must survive being written and read again.
#include "api/protocol.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {

void try_protocol(const std::string &input) {
    using namespace api;
    const auto request = decode_request(input);
    if (!request) {
        encode(Result<Reply>(Failure(request.error())));
        return;
    }
    const std::string line = encode(*request);
    const auto again = decode_request(line);
    require(again && encode(*again) == line);
}

} // namespace bulkhead::fuzz
