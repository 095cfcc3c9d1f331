#include "policy/decision/decide.h"
#include "site/resolve.h"
#include "tests/unit/helpers.h"

#include <random>

namespace bulkhead::config {
namespace {

RuleSet rules_of(const std::string &section) {
    return compile_rules(entries_of(section));
}

class Decision : public testing::Test {
  protected:
    Decision() {
        must(owners.add_root("p", {Kind::read_write, "/d/s/p1"}));
        must(owners.add_root("q", {Kind::read_write, "/d/s/p10"}));
        owners.add_partition("/d/s");
    }

    bh_reason reason(Action action, std::string_view path, std::string_view new_path = {}) const {
        return decide({owners, {}, {}}, subject, {action, std::string(path), std::string(new_path)}).reason;
    }

    Owners owners;
    Subject subject =
        make_subject({.name = "p",
                      .entries = entries_of(
                          "read_write: [/d, /d/ro/rw], read_only: [/d/ro], deny: [/d/x/key], no_execute: [/d/in]")},
                     {}, {});
};

TEST_F(Decision, OwnershipComesBeforeEveryRule) {
    EXPECT_EQ(reason(Action::write, "/d/s/p1/file"), BH_ALLOWED);
    EXPECT_EQ(reason(Action::inspect, "/d/s/p10/file"), BH_CROSS_PROJECT);
    EXPECT_EQ(reason(Action::create, "/d/s/unowned"), BH_CROSS_PROJECT);
    EXPECT_EQ(reason(Action::rename, "/d/ro/file", "/d/s/p10/file"), BH_CROSS_PROJECT);
    EXPECT_EQ(reason(Action::read, "/d/s"), BH_ALLOWED);
}

TEST_F(Decision, TheNearestRuleWins) {
    EXPECT_EQ(reason(Action::write, "/d/ro/file"), BH_READ_ONLY);
    EXPECT_EQ(reason(Action::write, "/d/ro/rw/file"), BH_ALLOWED);
    EXPECT_EQ(reason(Action::write, "/d/rope"), BH_ALLOWED);
    EXPECT_EQ(reason(Action::read, "/d/x/key"), BH_DENIED);
    EXPECT_EQ(reason(Action::execute, "/d/in/program"), BH_NO_EXECUTE);
    EXPECT_EQ(reason(Action::read, "/other"), BH_UNDECLARED);
    EXPECT_EQ(reason(Action::inspect, "/other"), BH_ALLOWED);
}

TEST_F(Decision, NothingGainsRightsByMoving) {
    EXPECT_EQ(reason(Action::link, "/d/ro/file", "/d/file"), BH_GAINS_RIGHTS);
    EXPECT_EQ(reason(Action::rename, "/d/ro/file", "/d/file"), BH_READ_ONLY);
    EXPECT_EQ(reason(Action::rename, "/d/file", "/d/in/file"), BH_ALLOWED);
    EXPECT_EQ(reason(Action::exchange, "/d/file", "/d/in/file"), BH_GAINS_RIGHTS);
    EXPECT_EQ(reason(Action::rename, "/d/s/p1/file", "/d/file"), BH_GAINS_RIGHTS);
    EXPECT_EQ(reason(Action::rename, "/d/x", "/d/y"), BH_PROTECTED);
    EXPECT_EQ(reason(Action::remove, "/d/s/p1"), BH_PROTECTED);
}

TEST(DecisionProperty, AnotherRuleSetNeverWidens) {
    std::mt19937 random(2);
    const auto some_path = [&] {
        std::string path;
        for (size_t depth = random() % 3; depth < 3; depth++) {
            path += random() % 2 == 0 ? "/a" : "/ab";
        }
        return path;
    };
    const auto some_rules = [&] {
        Entries entries;
        for (int count = 0; count < 4; count++) {
            entries.push_back({static_cast<Kind>(random() % 4), some_path()});
        }
        return compile_rules(entries);
    };
    int allowed = 0;
    for (int round = 0; round < 3000; round++) {
        const Subject outer{.sandboxes = {some_rules()}};
        const Subject inner{.sandboxes = {outer.sandboxes[0], some_rules()}};
        const auto action = static_cast<Action>(random() % 11);
        const std::string from = some_path();
        const std::string to = some_path();
        if (!decide({{}, {}, {}}, inner, {action, from, to}).refuses()) {
            allowed++;
            EXPECT_FALSE(decide({{}, {}, {}}, outer, {action, from, to}).refuses()) << "round " << round;
        }
    }
    EXPECT_GT(allowed, 300);
}

// The gateway lists such a directory without asking about each name.
TEST(DecisionProperty, EachNameInAUniformDirectoryIsAsReadableAsIt) {
    std::mt19937 random(17);
    const std::array names = {"a", "b", ".snap", ".lustre"};
    const auto some_path = [&] {
        std::string path;
        for (size_t depth = random() % 4; depth < 4; depth++) {
            path = child_of(path.empty() ? "/" : path, names.at(random() % 9 / 4 + (random() % 40 == 0 ? 1 : 0)));
        }
        return path;
    };
    int uniform = 0;
    for (int round = 0; round < 3000; round++) {
        Owners owners;
        owners.set_snapshot_names(usual_snapshot_names());
        must(owners.add_root("q", {Kind::read_write, some_path()}));
        owners.add_partition(random() % 4 == 0 ? some_path() : "/elsewhere");
        Mounts mounts;
        mounts.bind(Mounts(), some_path(), some_path());
        const PathMap<AgentFile> files = {{some_path(), AgentFile::secret}};
        const Entries denied =
            entries_of(fmt::format("read_only: [/], deny: ['{}{}']", some_path(), random() % 3 == 0 ? "/**/b" : ""));
        const Subject subject = make_subject({.name = "p", .entries = denied}, {}, {});
        const Node node{owners, mounts, files};
        const std::string directory = some_path();
        if (is_uniform(node, subject, directory) && !decide(node, subject, {Action::read, directory}).refuses()) {
            uniform++;
            for (const char *name : names) {
                EXPECT_FALSE(decide(node, subject, {Action::read, child_of(directory, name)}).refuses())
                    << "round " << round;
            }
        }
    }
    EXPECT_GT(uniform, 200);
}

TEST(Presets, YieldToThePathsThatAFileLists) {
    EXPECT_EQ(rights_at(rules_of("include: [system]"), "/etc/passwd"), read_only_rights);
    EXPECT_EQ(rights_at(rules_of("include: [system]"), "/tmp"), 0);
    EXPECT_EQ(rights_at(rules_of("include: [system], deny: [/etc]"), "/etc/resolv.conf"), 0);
    EXPECT_EQ(rights_at(rules_of("include: [system], read_write: [/etc]"), "/etc/resolv.conf"), read_write_rights);
}

TEST(Resolve, FollowsASymlinkUnlessTheWorkloadCouldReplaceIt) {
    const Folder folder{{"real/file", ""}, {"work/file", ""}};
    std::filesystem::create_symlink("real", folder / "link");
    std::filesystem::create_symlink("../real", folder / "work/link");
    const std::string work = "read_write: [" + folder / "work], ";
    EXPECT_EQ(must(resolve_for_sandbox(entries_of(work + "read_only: [" + folder / "link]"), true)).entries.at(0).path,
              folder / "real");
    EXPECT_THAT(error_of(resolve_for_sandbox(entries_of(work + "sockets: [" + folder / "work/link]"), false)),
                HasSubstr("which a workload may replace"));
}

} // namespace
} // namespace bulkhead::config
