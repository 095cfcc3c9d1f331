#include "tests/unit/fake_node.h"

namespace bulkhead::daemon {
namespace {

using Reloads = FakeNode;

TEST_F(Reloads, MoveARootInOneStepAndLeaveNothingBehind) {
    const size_t edges = kernel.edges.size();
    folder.write("config/projects/q.yaml", "{name: q, roots: [/d/r], filesystem_policy: {include: []}}");
    EXPECT_EQ(owner_of("/d/q/f"), "q");
    must(agent->configuration.reload());
    EXPECT_EQ(owner_of("/d/q/f") + "," + owner_of("/d/r/f"), ",q");
    EXPECT_EQ(kernel.edges.size(), edges);
}

TEST_F(Reloads, ChangeASnapshotInPlaceOnlyWhileNobodyElseHoldsIt) {
    const auto add = [&](const std::string &name) {
        folder.write("config/projects/" + name + ".yaml", "name: " + name);
        must(agent->configuration.reload(config::Trigger::request));
    };
    const policy::Config *const first = &agent->projects.config();
    add("r");
    EXPECT_EQ(&agent->projects.config(), first);
    const Shared<config::Snapshot> held = agent->projects.snapshot();
    add("s");
    EXPECT_EQ(held->config.projects.size(), 3);
    EXPECT_EQ(agent->projects.config().projects.size(), 4);
}

TEST_F(Reloads, OfABadFolderLeaveTheLastGoodOneAcrossARestart) {
    folder.write("config/projects/q.yaml", "name: q\nrots: []");
    EXPECT_THAT(error_of(agent->configuration.reload()), HasSubstr("q.yaml:2"));
    EXPECT_EQ(owner_of("/d/q"), "q");
    restart();
    EXPECT_EQ(owner_of("/d/q"), "q");
    EXPECT_THAT(agent->configuration.reloads().error, HasSubstr("q.yaml:2"));
}

TEST_F(Reloads, FindAProjectThatWasJustAdded) {
    EXPECT_THAT(error_of(agent->configuration.find_or_reload("r")), HasSubstr("no project r"));
    EXPECT_EQ(agent->configuration.reloads().applied, 1);
    folder.write("config/projects/r.yaml", "{name: r, match: {slurm_accounts: [r]}}");
    EXPECT_EQ(must(agent->configuration.match_or_reload(policy::account_matcher("R")))->name, "r");
    EXPECT_EQ(agent->configuration.reloads().applied, 2);
}

TEST_F(Reloads, TryOnlyChangedPatternsOnTheCgroupsThatExist) {
    kernel.cgroups.make("/late.service");
    must(agent->configuration.reload());
    EXPECT_THAT(kernel.bindings.matched, IsEmpty());
    folder.write("config/projects/r.yaml", "{name: r, match: {cgroups: [/late*]}}");
    must(agent->configuration.reload());
    EXPECT_THAT(kernel.bindings.matched, ElementsAre("/late.service"));
}

TEST_F(Reloads, NeverConfineTheAgentItself) {
    kernel.cgroups.processes[getpid()] = "/system.slice/bulkhead.service";
    folder.write("config/projects/r.yaml", "{name: r, match: {cgroups: [/system.slice]}}");
    EXPECT_THAT(error_of(agent->configuration.reload()), HasSubstr("the agent's own cgroup"));
}

TEST_F(Reloads, KeepEachProjectsIdAcrossARestart) {
    std::vector<uint32_t> ids;
    const auto name = [](size_t number) { return std::string(number % 128, 'n') + std::to_string(number % 10); };
    for (size_t number = 0; number < 200; number += 7) {
        ids.push_back(must(agent->projects.id_of(name(number))));
        restart();
    }
    for (size_t index = 0; index < ids.size(); index++) {
        EXPECT_EQ(agent->registry.project(ids[index]), name(index * 7));
    }
    for (const auto &[id, record] : kernel.pinned_store.read(maps::PinnedStore::Kind::project_name)) {
        EXPECT_LE(record.size(), sizeof(bh_piece::text));
    }
}

} // namespace
} // namespace bulkhead::daemon
