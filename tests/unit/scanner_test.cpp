// In a large folder, a scan goes only where something has changed, and misses nothing for long.
#include "config/scanner.h"
#include "tests/unit/helpers.h"

namespace bulkhead::config {
namespace {

namespace fs = std::filesystem;

struct Scans : testing::Test {
    static constexpr size_t size = 1000;

    Scans() { EXPECT_EQ(scan(), "all"); }

    // The project files that it has looked at.
    std::string scan(bool is_tick = false) {
        const Scan found = must(scanner.scan({.is_tick = is_tick, .size = size}));
        std::string names;
        for (const auto &[name, version] : found.versions) {
            names += name == "agent.yaml" ? "" : std::string(name_of(name)) + (version == Version() ? " gone;" : ";");
        }
        return found.is_full ? "all" : names;
    }

    Folder folder{{"config/projects/p.yaml", "name: p"}, {"elsewhere", "name: q"}};
    Scanner scanner{folder / "config"};
};

TEST_F(Scans, GoOnlyToTheFilesThatChanged) {
    EXPECT_EQ(scan(), "");
    folder.write("config/projects/p.yaml", "name: p # edited");
    folder.write("config/projects/.q.yaml.swp", "");
    EXPECT_EQ(scan(), "p.yaml;");
    fs::rename(folder / "config/projects/p.yaml", folder / "config/projects/q.yml");
    EXPECT_EQ(scan(), "p.yaml gone;q.yml;");
    EXPECT_EQ(scan(), "");
}

TEST_F(Scans, GoEverywhereWhenTheDirectoryIsSwapped) {
    fs::create_directory_symlink("new", folder / "config/projects/..data");
    EXPECT_EQ(scan(), "all");
    fs::rename(folder / "config/projects", folder / "old");
    folder.write("config/projects/r.yaml", "name: r");
    EXPECT_EQ(scan(), "all");
    folder.write("config/projects/r.yaml", "name: r # edited");
    EXPECT_EQ(scan(), "r.yaml;");
}

TEST_F(Scans, FindAnEditBehindASymlinkByItsCommitRecordOrInTime) {
    fs::create_symlink(folder / "elsewhere", folder / "config/projects/q.yaml");
    EXPECT_EQ(scan(), "q.yaml;");
    folder.write("elsewhere", "name: q # edited");
    add_commit_record(folder / "config", "projects/q.yaml", {}, must(version_of(folder / "elsewhere")));
    EXPECT_EQ(scan(), "q.yaml;");
    std::string scans;
    for (int tick = 0; tick < 8; tick++) {
        scans += scan(true) + ",";
    }
    EXPECT_EQ(scans, ",,,all,,,,all,");
}

TEST(CommitRecords, AccountForADirectoryOnlyWithNoGap) {
    const Folder folder{{"projects/p.yaml", ""}};
    for (const auto &[before, after] : {std::pair{1, 2}, {2, 3}, {4, 5}, {5, 5}}) {
        add_commit_record(folder.path(), "projects", {.changed = before}, {.changed = after});
    }
    const CommitRecords records = CommitRecords::read(folder.path());
    EXPECT_TRUE(records.account_for({.changed = 1}, {.changed = 3}));
    EXPECT_FALSE(records.account_for({.changed = 1}, {.changed = 5}));
    EXPECT_FALSE(records.account_for({.changed = 4}, {.changed = 6}));
    EXPECT_THAT(records.files_changed_since({}), IsEmpty());
}

} // namespace
} // namespace bulkhead::config
