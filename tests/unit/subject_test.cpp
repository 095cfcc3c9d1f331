// The decision for subjects with views, grants and private directories, on nodes with mounts.
#include "policy/decision/decide.h"
#include "tests/unit/helpers.h"

namespace bulkhead::policy {
namespace {

constexpr const char *mountinfo = "1 0 8:1 / / rw - ext4 disk rw\n"
                                  "2 1 0:5 / /sys/fs/cgroup rw - cgroup2 none rw\n"
                                  "3 1 0:9 / /data rw - tmpfs data rw\n"
                                  "4 3 0:9 /q/sub /data/p/bound rw - tmpfs data rw\n"
                                  "5 1 0:9 /p /mnt/p rw - tmpfs data rw\n"
                                  "6 3 0:10 / /data/q/disk rw - tmpfs disk rw\n"
                                  "7 1 0:10 / /mnt/disk rw - tmpfs disk rw\n"
                                  "8 1 0:11 / /nfs rw - nfs4 server:/export rw\n"
                                  "9 1 0:11 / /mnt/nfs rw - nfs4 server:/export/q rw\n"
                                  "10 1 0:11 / /home rw - nfs4 server:/homes rw\n"
                                  "12 1 0:9 /q /late/covered rw - tmpfs data rw\n"
                                  "11 1 0:12 / /late rw - tmpfs late rw\n";

struct Subjects : testing::Test {
    Subjects() {
        must(owners.add_root("p", {Kind::read_write, "/data/p"}));
        must(owners.add_root("q", {Kind::read_write, "/data/q"}));
        must(owners.add_root("q", {Kind::read_write, "/nfs/q"}));
    }

    void be(const std::string &rules, Confinement confinement = {}) {
        subject = make_subject({"p", Mode::enforce, entries_of(rules), "p.yaml"}, std::move(confinement), mounts);
    }

    [[nodiscard]] Verdict ask(const Question &question) const {
        return decide({owners, mounts, agent_files}, subject, question);
    }
    [[nodiscard]] bh_reason reason(Action action, const std::string &path) const { return ask({action, path}).reason; }

    Owners owners;
    Mounts mounts{os::parse_mountinfo(mountinfo)};
    PathMap<AgentFile> agent_files = {{"/etc/bulkhead/projects", AgentFile::read_only},
                                      {"/var/state", AgentFile::secret}};
    Subject subject;
};

TEST_F(Subjects, MeetAnOwnerAndARuleByEveryPath) {
    be("read_write: [/data/p, /mnt, /home, /late], deny: [/data/p/key]");
    for (const char *path : {"/data/p/bound/f", "/mnt/disk/f", "/mnt/nfs/f"}) {
        EXPECT_EQ(reason(Action::inspect, path), BH_CROSS_PROJECT) << path;
    }
    EXPECT_EQ(reason(Action::read, "/mnt/p/key"), BH_DENIED);
    for (const char *path : {"/mnt/p/f", "/home/q/f", "/late/covered/f"}) {
        EXPECT_EQ(reason(Action::write, path), BH_ALLOWED) << path;
    }
}

TEST_F(Subjects, SeeTheProjectsRulesThroughAView) {
    be("read_write: [/data/p], read_only: [/data/p/golden]",
       {.mounts = {{{"/data/p", "/data"}}},
        .sandboxes = {compile_rules(entries_of("read_write: [/data], deny: [/data/key]"))}});
    EXPECT_EQ(reason(Action::write, "/data/q/secret"), BH_ALLOWED); // its own /data/p/q/secret
    EXPECT_EQ(reason(Action::write, "/data/golden/f"), BH_READ_ONLY);
    EXPECT_EQ(reason(Action::read, "/data/bound/f"), BH_CROSS_PROJECT);
    EXPECT_EQ(reason(Action::read, "/mnt/p/key"), BH_DENIED);
    EXPECT_EQ(ask({.path = "/data/q/secret", .is_nodes_path = true}).reason, BH_CROSS_PROJECT);
    EXPECT_EQ(ask({.path = "/data/p/key", .is_nodes_path = true}).reason, BH_DENIED);
}

TEST_F(Subjects, HaveTheirPrivateDirectoriesAndNotWhatThoseHide) {
    const RuleSet rules = compile_rules(entries_of("read_write: [/tmp], read_only: [/tmp/kept]"));
    be("read_only: [/tmp]", {.mounts = {{}, {{"/tmp", {read_write_rights}}}, {"/tmp/kept"}}, .sandboxes = {rules}});
    EXPECT_EQ(reason(Action::create, "/tmp/new"), BH_ALLOWED);
    EXPECT_EQ(ask({Action::link, "/tmp/a", "/tmp/b"}).reason, BH_ALLOWED);
    EXPECT_EQ(reason(Action::write, "/tmp/kept/f"), BH_READ_ONLY);
    EXPECT_EQ(ask({.path = "/tmp/hidden", .is_nodes_path = true}).reason, BH_DENIED);
    EXPECT_EQ(ask({.path = "/tmp/kept/f", .is_nodes_path = true}).reason, BH_ALLOWED);
}

TEST_F(Subjects, HaveGrantsWhereThoseAreNearerThanTheProjectsRules) {
    be("read_only: [/scratch], deny: [/scratch/7/key]",
       {.grants = compile_rules(entries_of("read_write: [/scratch/7]"))});
    EXPECT_EQ(reason(Action::write, "/scratch/7/f"), BH_ALLOWED);
    EXPECT_EQ(reason(Action::write, "/scratch/8/f"), BH_READ_ONLY);
    EXPECT_EQ(reason(Action::read, "/scratch/7/key"), BH_DENIED);
}

TEST_F(Subjects, FindNoWayOut) {
    be("include: [system], read_write: [/sys, /etc, /var, /dev/listed], read_only: [/dev]");
    EXPECT_EQ(reason(Action::write, "/sys/fs/cgroup/cgroup.procs"), BH_ESCAPE);
    EXPECT_EQ(reason(Action::read, "/sys/fs/cgroup/cgroup.procs"), BH_ALLOWED);
    EXPECT_EQ(reason(Action::create, "/etc/bulkhead/projects/new.yaml"), BH_ESCAPE);
    EXPECT_EQ(reason(Action::read, "/etc/bulkhead/projects/p.yaml"), BH_ALLOWED);
    EXPECT_EQ(reason(Action::remove, "/etc/bulkhead"), BH_PROTECTED);
    EXPECT_EQ(reason(Action::read, "/var/state/denials.db"), BH_ESCAPE);
    EXPECT_EQ(ask({.path = "/dev/sda", .type = FileType::block_device}).reason, BH_ESCAPE);
    EXPECT_EQ(ask({.path = "/dev/listed", .type = FileType::block_device}).reason, BH_ALLOWED);
    EXPECT_EQ(ask({.path = "/dev/pts/3", .type = FileType::others_terminal}).reason, BH_UNDECLARED);
}

TEST_F(Subjects, AreToldTheRuleAndTheRemedy) {
    be("read_only: [/tools]");
    const Verdict verdict = ask({Action::create, "/tools/bin/new"});
    EXPECT_THAT(verdict.rules, ElementsAre("p.yaml:1: read_only /tools"));
    EXPECT_EQ(verdict.remedy, "list /tools/bin under read_write in p.yaml");
}

} // namespace
} // namespace bulkhead::policy
