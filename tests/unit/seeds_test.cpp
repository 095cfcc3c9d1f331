// Each fuzzer's seeds, so that a target cannot rot between two runs of scripts/fuzz. A target aborts on a fault.
#include "base/fd.h"
#include "base/text.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/helpers.h"

namespace bulkhead::fuzz {
namespace {

TEST(FuzzSeeds, PassTheirTargets) {
    for (const auto &[name, try_input] : targets) {
        size_t inputs = 0;
        for (const auto &seed : std::filesystem::directory_iterator(BULKHEAD_SOURCE "/tests/fuzz/seeds/" + name)) {
            const std::string text = must(os::read_file(seed.path()));
            for (const std::string &input :
                 seed.path().extension() == ".lines" ? split(text, '\n') : std::vector{text}) {
                try_input(input);
                inputs++;
            }
        }
        EXPECT_GT(inputs, 0) << name;
    }
}

} // namespace
} // namespace bulkhead::fuzz
