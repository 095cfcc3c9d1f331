#include "sandbox/plan/draft.h"
#include "tests/unit/helpers.h"

#include <sys/stat.h>

namespace bulkhead::sandbox {
namespace {

struct Plans : testing::Test {
    // One line for each mount. Every path is a directory, but for those named "missing".
    std::vector<std::string> plan(const std::string &rules, bool enforces = true) {
        const policy::Mounts mounts(os::parse_mountinfo("1 0 8:1 / / rw - ext4 disk rw\n" + more_mounts));
        const policy::Node node{owners, mounts, bare_node().agent_files};
        draft.own = entries_of(rules);
        planned = draft.plan_mounts(enforces ? &node : nullptr, enforcers,
                                    [](const std::string &path) { return path.ends_with("missing") ? 0 : S_IFDIR; });
        std::vector<std::string> lines;
        for (const auto &[path, mount] : planned.mounts) {
            lines.push_back(fmt::format(
                "{} {}{}{}", path, std::array{"real", "fresh", "absent", "refused"}.at(static_cast<size_t>(mount.kind)),
                mount.is_read_only ? " ro" : "", mount.is_no_execute ? " noexec" : ""));
        }
        return lines;
    }

    api::ProjectInfo project{"p"};
    Draft draft{project};
    policy::Owners owners;
    std::string more_mounts;
    Enforcers enforcers;
    MountPlan planned;
};

TEST_F(Plans, MountWhereTheRightsChangeAndKeepTheNamesAbove) {
    EXPECT_THAT(plan("read_write: [/w], read_only: [/tools, /w/a/b/golden], deny: [/w/key], no_execute: [/w/in]"),
                ElementsAre("/ real ro", "/w real", "/w/a/b/golden real ro", "/w/in real noexec", "/w/key refused ro"));
    EXPECT_THAT(planned.protected_names, ElementsAre("/w/a", "/w/a/b"));
}

TEST_F(Plans, FindWhatIsNarrowedWhetherOrNotItExists) {
    EXPECT_THAT(plan("read_write: [/w], deny: [/w/missing, /elsewhere/missing]"), ElementsAre("/ real ro", "/w real"));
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
                ElementsAre("/ real ro", "/w real", "/w/key real noexec", "/w/key/open real"));
}

TEST_F(Plans, HideOtherProjectsByEveryPath) {
    must(owners.add_root("p", {policy::Kind::read_write, "/w/homes/a/p"}));
    must(owners.add_root("q", {policy::Kind::read_write, "/w/q"}));
    owners.add_partition("/w/homes");
    more_mounts = "2 1 8:1 /w/q/sub /w/bound rw - ext4 disk rw\n";
    EXPECT_THAT(plan("read_write: [/w, /w/homes/a]"),
                ElementsAre("/ real ro", "/w real", "/w/bound absent ro", "/w/homes absent ro", "/w/homes/a/p real",
                            "/w/q absent ro"));
}

TEST_F(Plans, GiveWhatBothTheProjectAndTheSandboxGiveInAView) {
    project.entries = entries_of("read_write: [/projects/p], read_only: [/projects/p/golden]");
    draft.has_project_rules = true;
    draft.views = {{"/projects/p", "/data"}};
    EXPECT_THAT(plan("read_write: [/data, /other]"), testing::IsSupersetOf({"/data real", "/data/golden real ro"}));
    EXPECT_FALSE(planned.mounts.contains("/other"));
}

TEST_F(Plans, ShowOnlyWhatIsDeclaredInAPrivateDirectory) {
    more_mounts = "2 1 0:9 / /w/t/disk rw - tmpfs disk rw\n";
    const std::string rules = "read_write: [/w], private: [/w/t], read_only: [/w/t/kept]";
    EXPECT_THAT(plan(rules), ElementsAre("/ real ro", "/w real", "/w/t fresh", "/w/t/kept real ro"));
    EXPECT_THAT(plan(rules, false), ElementsAre("/ real", "/w/t fresh", "/w/t/kept real"));
    const policy::OwnMounts mounts = draft.confinement(planned).mounts;
    EXPECT_EQ(mounts.on_node("/w/t/kept/f"), "/w/t/kept/f");
    EXPECT_EQ(mounts.on_node("/w/t/disk"), "");
}

} // namespace
} // namespace bulkhead::sandbox
