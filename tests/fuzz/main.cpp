// FUZZ_TARGET names the parser. scripts/fuzz sets it.
#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    static const char *const name = getenv("FUZZ_TARGET");
    bulkhead::fuzz::targets.at(name != nullptr ? name : "")({data, size});
    return 0;
}
