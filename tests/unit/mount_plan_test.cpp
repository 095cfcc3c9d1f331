#include "sandbox/plan/rules.h"
#include "tests/unit/helpers.h"

#include <sys/stat.h>

namespace bulkhead::sandbox {
namespace {

struct Plans : testing::Test {
    // One line for each mount. Every path is a directory, but for those named "missing".
    std::vector<std::string> plan(const std::string &rules, bool enforces = true) {
        const policy::Mounts mounts(os::parse_mountinfo("1 0 8:1 / / rw - ext4 disk rw\n" + more_mounts));
        const policy::Node node{owners, mounts, empty_node().agent_files};
        sandbox_rules.own = entries_of(rules);
        planned = sandbox_rules.plan_mounts(enforces ? &node : nullptr, enforcers, [](const std::string &path) {
            return path.ends_with("missing") ? 0 : S_IFDIR;
        });
        std::vector<std::string> lines;
        for (const auto &[path, mount] : planned.mounts) {
            lines.push_back(
                fmt::format("{} {}{}{}", path,
                            std::array{"bind", "tmpfs", "empty", "inaccessible"}.at(static_cast<size_t>(mount.kind)),
                            mount.is_read_only ? " ro" : "", mount.is_no_execute ? " noexec" : ""));
        }
        return lines;
    }

    api::ProjectInfo project{"p"};
    SandboxRules sandbox_rules{project};
    policy::Owners owners;
    std::string more_mounts;
    Enforcers enforcers;
    MountPlan planned;
};

TEST_F(Plans, MountWhereTheRightsChangeAndKeepTheNamesAbove) {
    EXPECT_THAT(
        plan("read_write: [/w], read_only: [/tools, /w/a/b/golden], deny: [/w/key], no_execute: [/w/in]"),
        ElementsAre("/ bind ro", "/w bind", "/w/a/b/golden bind ro", "/w/in bind noexec", "/w/key inaccessible ro"));
    EXPECT_THAT(planned.protected_names, ElementsAre("/w/a", "/w/a/b"));
}

TEST_F(Plans, FindWhatIsNarrowedWhetherOrNotItExists) {
    EXPECT_THAT(plan("read_write: [/w], deny: [/w/missing, /elsewhere/missing]"), ElementsAre("/ bind ro", "/w bind"));
    EXPECT_THAT(planned.narrowed, ElementsAre(testing::Pair("/w", policy::read_write_rights)));
    plan("read_only: [/r], deny: ['/r/**/key'], read_write: [/r/w, /other]");
    EXPECT_THAT(planned.narrowed, ElementsAre(testing::Pair("/r", policy::read_only_rights),
                                              testing::Pair("/r/w", policy::read_write_rights)));
    plan("read_only: [/r], read_write: [/r/w, /proc], deny: [/proc/sys], private: [/t]");
    EXPECT_THAT(planned.narrowed, IsEmpty());
}

TEST_F(Plans, BesideTheSupervisorOnlyGiveRightsBackAndKeepDeniedProgramsFromRunning) {
    enforcers.supervisor = true;
    EXPECT_THAT(plan("read_write: [/w, /w/key/open], read_only: [/w/a/golden], deny: [/w/key], no_execute: [/w/in]"),
                ElementsAre("/ bind ro", "/w bind", "/w/key bind noexec", "/w/key/open bind"));
}

TEST_F(Plans, HideOtherProjectsByEveryPath) {
    must(owners.add_root("p", {policy::Kind::read_write, "/w/homes/a/p"}));
    must(owners.add_root("q", {policy::Kind::read_write, "/w/q"}));
    owners.add_partition("/w/homes");
    more_mounts = "2 1 8:1 /w/q/sub /w/bound rw - ext4 disk rw\n";
    EXPECT_THAT(plan("read_write: [/w, /w/homes/a]"),
                ElementsAre("/ bind ro", "/w bind", "/w/bound empty ro", "/w/homes empty ro", "/w/homes/a/p bind",
                            "/w/q empty ro"));
}

TEST_F(Plans, GiveWhatBothTheProjectAndTheSandboxGiveInAView) {
    project.entries = entries_of("read_write: [/projects/p], read_only: [/projects/p/golden]");
    sandbox_rules.has_project_rules = true;
    sandbox_rules.views = {{"/projects/p", "/data"}};
    EXPECT_THAT(plan("read_write: [/data, /other]"), testing::IsSupersetOf({"/data bind", "/data/golden bind ro"}));
    EXPECT_FALSE(planned.mounts.contains("/other"));
}

TEST_F(Plans, ShowOnlyWhatIsDeclaredInAPrivateDirectory) {
    more_mounts = "2 1 0:9 / /w/t/disk rw - tmpfs disk rw\n";
    const std::string rules = "read_write: [/w], private: [/w/t], read_only: [/w/t/kept]";
    EXPECT_THAT(plan(rules), ElementsAre("/ bind ro", "/w bind", "/w/t tmpfs", "/w/t/kept bind ro"));
    EXPECT_THAT(plan(rules, false), ElementsAre("/ bind", "/w/t tmpfs", "/w/t/kept bind"));
    const policy::OwnMounts mounts = sandbox_rules.confinement(planned).mounts;
    EXPECT_EQ(mounts.on_node("/w/t/kept/f"), "/w/t/kept/f");
    EXPECT_EQ(mounts.on_node("/w/t/disk"), "");
}

} // namespace
} // namespace bulkhead::sandbox
