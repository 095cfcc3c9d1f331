#include "plugins/slurm/setup.h"
#include "tests/unit/helpers.h"

namespace bulkhead::slurm {
namespace {

struct SlurmSetup : testing::Test {
    Folder folder{{"slurm.conf", "ProctrackType=proctrack/cgroup\nAccountingStorageEnforce=limits\n"},
                  {"plugstack.conf", "include plugstack.conf.d/*.conf\n"},
                  {"plugstack.conf.d/bulkhead.conf", "required spank_bulkhead.so wait=2m\n"}};

    [[nodiscard]] slurm::Setup after(const std::string &name, const std::string &text) const {
        folder.write(name, text);
        return check_setup(folder / "slurm.conf");
    }
};

TEST_F(SlurmSetup, IsSoundHoweverItIsTyped) {
    folder.write("more.conf", "accountingstorageenforce = \"Safe,nosteps\"\r\n");
    const auto setup =
        after("slurm.conf", "ProctrackType=proctrack/linuxproc\r\n\r\n\tproctracktype=proctrack/cgroup # last\r\n"
                            "Include more.conf\r\n");
    EXPECT_THAT(setup.problems, IsEmpty());
    EXPECT_THAT(setup.warnings, IsEmpty());
}

TEST_F(SlurmSetup, NamesAPluginThatDoesNotHold) {
    for (const auto &[line, words] : {std::pair{"# required spank_bulkhead.so", "does not load spank_bulkhead.so"},
                                      {"optional spank_bulkhead.so", "make it `required`"},
                                      {"required /nowhere/spank_bulkhead.so", "no job starts"},
                                      {"include ../plugstack.conf", "jobs run unconfined"}}) {
        EXPECT_THAT(after("plugstack.conf.d/bulkhead.conf", line).problems, ElementsAre(HasSubstr(words)));
    }
}

TEST_F(SlurmSetup, NamesEachSettingThatIsMissing) {
    folder.write("cgroup.conf", "CgroupPlugin=cgroup/v1");
    const auto setup = after("slurm.conf", "ProctrackType=proctrack/pgid\nPlugStackConfig=other.conf");
    EXPECT_THAT(setup.problems,
                ElementsAre(HasSubstr("other.conf"), HasSubstr("ProctrackType"), HasSubstr("CgroupPlugin")));
    EXPECT_THAT(setup.warnings, ElementsAre(HasSubstr("AccountingStorageEnforce")));
}

} // namespace
} // namespace bulkhead::slurm
