// Adds the records of training jobs to a store, as the agent would, and prints how many it stores in a second. Each job
// reads a million files of its own in a random order, over three days. The first also adds 200 records to ask for.
// Usage: fill_accesses STATE_DIRECTORY FIRST_JOB END_JOB
#include "denials/access_store.h"

namespace bulkhead::denials {
namespace {

constexpr int64_t files = 1'000'000;

Access read_by(int64_t job, int64_t count) {
    const int64_t file = count * 618'033 % files; // coprime, so each comes once
    const bool is_asked = job == 0 && count % 5000 == 0;
    const auto uid = static_cast<uint32_t>(is_asked ? 77 : 1000 + job);
    return {.time = now() - std::chrono::microseconds(std::chrono::days(3)) / files * ((job + 1) * files - count),
            .node = "n1",
            .project = "p",
            .owner_project = "p",
            .operation = "open",
            .access = "read",
            .path =
                fmt::format("/data/p/{}/{:03}/{:06}.jpg", is_asked ? "asked" : std::to_string(job), file / 1000, file),
            .comm = "python3",
            .exe = "/usr/bin/python3.11",
            .job = is_asked ? "asked" : std::to_string(job),
            .uid = uid,
            .login_uid = uid};
}

Result<> fill(const std::string &directory, int64_t first, int64_t end) {
    constexpr size_t batch_size = 4096;
    AccessWriter store = TRY(AccessWriter::open(access_store_path(directory)));
    const Time start = now();
    std::vector<Access> batch;
    for (int64_t row = first * files; row < end * files; row++) {
        batch.push_back(read_by(row / files, row % files));
        if (batch.size() == batch_size || row == end * files - 1) {
            TRY(store.add(batch));
            batch.clear();
        }
    }
    fmt::print("{}\n", (end - first) * files * 1'000'000 / (now() - start).count());
    return {};
}

} // namespace
} // namespace bulkhead::denials

int main(int count, char **words) {
    const auto filled =
        count == 4 ? bulkhead::denials::fill(words[1], atoi(words[2]), atoi(words[3])) : bulkhead::fail("bad usage");
    return filled ? 0 : fprintf(stderr, "fill_accesses: %s\n", filled.error().message.c_str());
}
