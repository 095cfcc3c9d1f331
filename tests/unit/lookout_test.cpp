// In a large folder, a look goes only where something has changed, and misses nothing for long.
#include "policy/folder/lookout.h"
#include "tests/unit/helpers.h"

namespace bulkhead::policy {
namespace {

namespace fs = std::filesystem;

struct Looks : testing::Test {
    static constexpr size_t size = 1000;

    Looks() { EXPECT_EQ(look(), "all"); }

    // The project files that it has looked at.
    std::string look(Lookout::Occasion occasion = Lookout::Occasion::request) {
        must(lookout.look({occasion, size}));
        const Lookout::Findings findings = lookout.collect();
        std::string names;
        for (const auto &[name, version] : findings.versions) {
            names += name == "agent.yaml" ? "" : std::string(name_of(name)) + (version == Version() ? " gone;" : ";");
        }
        return findings.is_whole ? "all" : names;
    }

    Folder folder{{"config/projects/p.yaml", "name: p"}, {"elsewhere", "name: q"}};
    Lookout lookout{folder / "config"};
};

TEST_F(Looks, GoOnlyToTheFilesThatChanged) {
    EXPECT_EQ(look(), "");
    folder.write("config/projects/p.yaml", "name: p # edited");
    folder.write("config/projects/.q.yaml.swp", "");
    EXPECT_EQ(look(), "p.yaml;");
    fs::rename(folder / "config/projects/p.yaml", folder / "config/projects/q.yml");
    EXPECT_EQ(look(), "p.yaml gone;q.yml;");
    EXPECT_EQ(look(), "");
}

TEST_F(Looks, GoEverywhereWhenTheDirectoryIsSwapped) {
    fs::create_directory_symlink("new", folder / "config/projects/..data");
    EXPECT_EQ(look(), "all");
    fs::rename(folder / "config/projects", folder / "old");
    folder.write("config/projects/r.yaml", "name: r");
    EXPECT_EQ(look(), "all");
    folder.write("config/projects/r.yaml", "name: r # edited");
    EXPECT_EQ(look(), "r.yaml;");
}

TEST_F(Looks, FindAnEditBehindASymlinkByItsReceiptOrInTime) {
    fs::create_symlink(folder / "elsewhere", folder / "config/projects/q.yaml");
    EXPECT_EQ(look(), "q.yaml;");
    folder.write("elsewhere", "name: q # edited");
    add_receipt(folder / "config", "projects/q.yaml", {}, must(version_of(folder / "elsewhere")));
    EXPECT_EQ(look(), "q.yaml;");
    std::string looks;
    for (int tick = 0; tick < 8; tick++) {
        looks += look(Lookout::Occasion::tick) + ",";
    }
    EXPECT_EQ(looks, ",,,all,,,,all,");
}

TEST(Receipts, AccountForADirectoryOnlyWithNoGap) {
    const Folder folder{{"projects/p.yaml", ""}};
    for (const auto &[before, after] : {std::pair{1, 2}, {2, 3}, {4, 5}, {5, 5}}) {
        add_receipt(folder.path(), "projects", {.changed = before}, {.changed = after});
    }
    const Receipts receipts = Receipts::read(folder.path());
    EXPECT_TRUE(receipts.account_for({.changed = 1}, {.changed = 3}));
    EXPECT_FALSE(receipts.account_for({.changed = 1}, {.changed = 5}));
    EXPECT_FALSE(receipts.account_for({.changed = 4}, {.changed = 6}));
    EXPECT_THAT(receipts.files_changed_since({}), IsEmpty());
}

} // namespace
} // namespace bulkhead::policy
