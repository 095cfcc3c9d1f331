// The logic of `migrate` and `verify`. tests/cli/test_migrate*.py run the commands, with faults and several owners.
#include "base/text.h"
#include "migrate/hard_links.h"
#include "migrate/migrate.h"
#include "migrate/ownership.h"
#include "tests/unit/helpers.h"

namespace bulkhead::migrate {
namespace {

using testing::Pair;

Result<SessionMap> map_of(const std::string &text) {
    return parse_map(text, "map.csv", [](const std::string &session) { return session == "s1"; });
}

TEST(MigrationMap, IsReadAsASpreadsheetSavesIt) {
    EXPECT_THAT(must(map_of("\ufeffSessions of Monday\r\n"
                            "Project ID;Session ID;note\r\n"
                            "P;s1/;\"a;b\"\r\n"
                            "NULL;s2;\r\n"
                            ";;\r\n"
                            "Q; s3 ;\r\n")),
                ElementsAre(Pair("s1", "P"), Pair("s2", ""), Pair("s3", "Q")));
}

TEST(MigrationMap, IsRefusedWithTheRowAndTheCause) {
    const std::string start = "session_id,project_id\ns1,P\n";
    EXPECT_EQ(error_of(map_of(start + "s1,Q\n")), "map.csv: row 3: the session s1 is mapped to two projects, P and Q");
    EXPECT_EQ(error_of(map_of(start + "../x,P\n")), "map.csv: row 3: the session ../x is not the name of a directory");
    EXPECT_EQ(error_of(map_of(start + "s2,../P\n")), "map.csv: row 3: ../P is not a valid name for a project");
    EXPECT_EQ(error_of(map_of(start + "s2\n")), "map.csv: row 3: it has 1 fields, and the header 2");
    EXPECT_EQ(error_of(map_of("session_id,project_id\ns1,\n")), "map.csv gives no session a project");
    EXPECT_THAT(error_of(map_of("s1,P\n")), HasSubstr("must name the columns session_id and project_id"));
    EXPECT_THAT(error_of(map_of("s1,P\n" + start)), HasSubstr("row 1: the session s1 is above the header"));
}

// A volume with three sessions, and an empty target.
class MigrationOfAVolume : public testing::Test {
  protected:
    static constexpr unsigned threads = 4;

    // The target is on a tmpfs, since a copy calls syncfs, which on a disk would wait for other programs' writes too.
    void SetUp() override {
        ASSERT_NE(mkdtemp(target.data()), nullptr);
        target = site::real_path(target);
    }
    void TearDown() override { std::filesystem::remove_all(target); }

    [[nodiscard]] std::string source(const std::string &name) const { return volume / ("sessions/" + name); }

    // `root` is a root of project Q, where it is not empty.
    static site::Site site_with(const std::string &root = "") {
        policy::ConfigFiles files{"config"};
        if (!root.empty()) {
            files.texts["projects/Q.yaml"] = "name: Q\nroots: [" + yaml_scalar(root) + "]\n";
        }
        return must(site::resolve_site(must(config::parse_config(files))));
    }

    [[nodiscard]] Plan plan_for(const site::Site &site) const {
        return must(make_plan(volume.path(), target, {{"s1", "P"}, {"s2", "P"}, {"s3", "Q"}}, site));
    }

    static std::vector<std::string> differences(const Plan &plan) {
        Progress progress;
        return must(compare_sessions({plan, threads, progress}));
    }

    Folder volume{{"sessions/s1/sub/file", "one"}, {"sessions/s2/file", "two"}, {"sessions/s3/file", "three"}};
    std::string target = "/dev/shm/bulkhead-XXXXXX";
};

TEST_F(MigrationOfAVolume, ASessionWithoutARowStaysItsOwnersOrBecomesAnOrphan) {
    const site::Site site = site_with(source("s3"));
    const Plan plan = must(make_plan(volume.path(), target, {{"s1", "P"}, {"gone", "P"}}, site));
    EXPECT_THAT(plan.sessions, ElementsAre(Pair("s1", "P"), Pair("s2", "orphans"), Pair("s3", "Q")));
    EXPECT_THAT(plan.missing, ElementsAre("gone"));
    EXPECT_THAT(plan.unmapped, ElementsAre("s2"));
    EXPECT_THAT(error_of(make_plan(volume.path(), source("s1"), {{"s1", "P"}}, site)),
                HasSubstr("overlaps the source"));
}

TEST_F(MigrationOfAVolume, AnotherProjectsRootInASessionIsAConflict) {
    const site::Site agreeing = site_with(source("s3"));
    EXPECT_TRUE(must(find_foreign_trees(plan_for(agreeing), agreeing)).empty());

    const site::Site conflicting = site_with(source("s1/sub"));
    const std::vector<ForeignTree> conflicts = must(find_foreign_trees(plan_for(conflicting), conflicting));
    ASSERT_EQ(conflicts.size(), 1U);
    EXPECT_EQ(conflicts[0].description, source("s1/sub") + ": belongs to project Q");
    EXPECT_EQ(conflicts[0].recipient, "P");
}

TEST_F(MigrationOfAVolume, AHardLinkIsAConflictOnlyBetweenProjects) {
    const site::Site site = site_with();
    const Plan plan = plan_for(site);
    Progress progress;
    std::filesystem::create_hard_link(source("s1/sub/file"), source("s2/link"));
    EXPECT_THAT(find_foreign_links({plan, threads, progress}, site), IsEmpty());

    std::filesystem::create_hard_link(source("s2/file"), source("s3/link"));
    EXPECT_THAT(find_foreign_links({plan, threads, progress}, site),
                ElementsAre(source("s2/file") + ": is a hard link to " + source("s3/link") +
                            " of project Q, and the map gives it to P"));
}

TEST_F(MigrationOfAVolume, AThreadedCopyIsAcceptedUntilOneByteChanges) {
    std::filesystem::create_hard_link(source("s1/sub/file"), source("s2/link"));
    std::filesystem::create_symlink("sub/file", source("s1/symlink"));
    const Plan plan = plan_for(site_with());
    const os::Fd lock = must(prepare_target(plan));
    Progress progress;
    ASSERT_THAT(must(copy_sessions({plan, threads, progress})), IsEmpty());
    EXPECT_EQ(progress.sessions.load(), 3U);
    EXPECT_EQ(progress.bytes.load(), 11U); // the file with two names counts once
    EXPECT_TRUE(progress.losses.all().empty());
    EXPECT_TRUE(std::filesystem::equivalent(target + "/P/sessions/s1/sub/file", target + "/P/sessions/s2/link"));
    EXPECT_THAT(differences(plan), IsEmpty());

    // The size and the time stay, so only the contents can tell.
    const std::string copy = target + "/Q/sessions/s3/file";
    ASSERT_EQ(must(os::read_file(copy)), "three");
    const auto modified = std::filesystem::last_write_time(copy);
    must(os::write_file(copy, "threw"));
    std::filesystem::last_write_time(copy, modified);
    EXPECT_THAT(differences(plan), ElementsAre(copy + ": its contents differ"));
}

TEST_F(MigrationOfAVolume, ASecondRunCopiesOnlyTheMissingSessions) {
    Plan plan = plan_for(site_with());
    const os::Fd lock = must(prepare_target(plan));
    EXPECT_THAT(error_of(prepare_target(plan)), HasSubstr("another migration"));
    Progress first;
    ASSERT_THAT(must(copy_sessions({plan, threads, first})), IsEmpty());
    std::filesystem::remove_all(target + "/P/sessions/s2");
    EXPECT_THAT(differences(plan), ElementsAre(target + "/P/sessions/s2: is missing"));

    Progress second;
    ASSERT_THAT(must(copy_sessions({plan, threads, second})), IsEmpty());
    EXPECT_EQ(second.skipped.load(), 2U);
    EXPECT_EQ(second.bytes.load(), 3U);
    EXPECT_THAT(differences(plan), IsEmpty());

    plan.sessions["s3"] = "P"; // as under a changed map
    EXPECT_THAT(must(misplaced_sessions(plan)), ElementsAre(target + "/Q/sessions/s3: belongs to project P"));
}

} // namespace
} // namespace bulkhead::migrate
