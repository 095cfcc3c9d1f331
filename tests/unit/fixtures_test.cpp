// What the releases stored opens whole. tests/fixtures/README.md says how each file was made.
#include "agent/projects/persisted_state.h"
#include "base/fd.h"
#include "base/text.h"
#include "denials/denial.h"
#include "denials/schema.h"
#include "denials/store.h"
#include "tests/unit/helpers.h"

namespace bulkhead::denials {
namespace {

struct Released : testing::TestWithParam<std::string> {
    Released() { std::filesystem::copy(BULKHEAD_SOURCE "/tests/fixtures/" + GetParam(), folder.path()); }

    [[nodiscard]] std::vector<std::string> stored() const {
        std::vector<std::string> lines;
        must(read_store(path, {}, {}, [&](const Denial &row) { lines.push_back(json_line(row)); }));
        return lines;
    }

    Folder folder;
    std::string path = store_path(folder.path());
};

TEST_P(Released, StoreIsReadWholeBeforeAndAfterItsMigration) {
    std::vector<std::string> printed;
    for (const std::string &line : split(must(os::read_file(folder / "denials.jsonl")), '\n')) {
        printed.push_back(json_line(parse_json_line(line).value()));
    }
    ASSERT_GE(printed.size(), 3);
    const std::string bytes = must(os::read_file(path));
    EXPECT_EQ(stored(), printed);
    EXPECT_EQ(must(os::read_file(path)), bytes);

    StoreWriter writer = must(StoreWriter::open(path));
    Denial next{.time = now(), .last_time = now(), .reason = "undeclared", .node_path = "/added/by/version/3"};
    must(writer.add({&next, 1}));
    must(writer.report({}));
    printed.push_back(json_line(next));
    EXPECT_EQ(stored(), printed);
    EXPECT_EQ(must(must(Database::open(path, false)).number("PRAGMA user_version")), 4);
}

TEST_P(Released, LastGoodConfigurationLoads) {
    const policy::Config config =
        must(config::parse_config(must(daemon::load_last_good(folder.path(), "/run/config"))));
    EXPECT_THAT(config.settings.partitioned, ElementsAre("/run/data/sessions"));
    EXPECT_EQ(config.projects.at("genomics").roots.at(0).path, "/run/data/sessions/s17");
    EXPECT_EQ(config.projects.at("proteomics").mode, policy::Mode::audit);
}

INSTANTIATE_TEST_SUITE_P(Releases, Released, testing::Values("45c024d", "ab90df4"));

} // namespace
} // namespace bulkhead::denials
