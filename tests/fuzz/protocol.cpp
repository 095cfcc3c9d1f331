// What the agent accepts from its socket must survive being written and read again.
#include "agent/control/protocol.h"

#include <cstdlib>

using namespace bulkhead::control;

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    const auto request = decode_request({data, size});
    if (!request) {
        encode(bulkhead::Result<Reply>(bulkhead::Failure(request.error())));
        return 0;
    }
    const std::string line = encode(*request);
    if (const auto again = decode_request(line); !again || encode(*again) != line) {
        abort();
    }
    return 0;
}
