// FUZZ_TARGET names the parser. scripts/fuzz sets it.
#include "tests/fuzz/targets.h"

#include <map>

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    using namespace bulkhead::fuzz;
    static const std::map<std::string, void (*)(const std::string &)> targets = {
        {"git", try_git},           {"headers", try_headers},     {"log", try_log},
        {"map", try_map},           {"mountinfo", try_mountinfo}, {"nri", try_nri},
        {"patterns", try_patterns}, {"policy", try_policy},       {"protocol", try_protocol}};
    static const char *const name = getenv("FUZZ_TARGET");
    targets.at(name != nullptr ? name : "")({data, size});
    return 0;
}
