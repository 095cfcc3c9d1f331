#include "agent/metrics/health.h"
#include "agent/workloads/events.h"
#include "api/protocol.h"
#include "base/cgroups.h"
#include "compile/tree.h"
#include "denials/denial.h"
#include "tests/unit/helpers.h"

#include <random>

namespace bulkhead {
namespace {

using namespace std::string_literals;

TEST(Protocol, RefusesAnotherReleaseButForTheStableRequests) {
    EXPECT_THAT(error_of(api::decode_request(R"({"type":"project","project":"p"})")), HasSubstr("different releases"));
    EXPECT_THAT(error_of(api::decode_reply(R"({"type":"project","protocol":3})")), HasSubstr("different releases"));
    for (const char *line : {R"({"type":"status"})", R"({"type":"detach"})",
                             R"({"type":"job","job":"1","uid":1,"has_account":false,"account":"","has_tasks":false,)"
                             R"("is_extern":true,"read_only":[],"read_write":[]})"}) {
        EXPECT_EQ(error_of(api::decode_request(line)), "no error");
    }
}

TEST(Protocol, CarriesAnyBytesOfAName) {
    std::mt19937 random(3);
    for (int round = 0; round < 200; round++) {
        std::string name(1 + random() % 40, ' ');
        std::ranges::generate(name, [&] { return static_cast<char>(1 + random() % 255); });
        const std::string line = api::encode(api::Request(api::BindRequest{"p", name}));
        EXPECT_EQ(line.find('\n'), line.size() - 1);
        EXPECT_EQ(std::get<api::BindRequest>(must(api::decode_request(line))).cgroup, name);
    }
}

TEST(Protocol, RefusesWhatIsNoRequest) {
    for (const std::string &line : {""s, "{}"s, R"({"type":"bind","protocol":2})"s, R"({"type":7})"s,
                                    R"({"type":"denials","protocol":2,"after":1e40})"s, std::string(100000, '[')}) {
        EXPECT_THAT(error_of(api::decode_request(line)), HasSubstr("bad message"));
    }
}

TEST(Health, IsAliveButNotReadyDuringALongLoad) {
    metrics::Health health;
    health.is_attached = true;
    health.has_problems = false;
    health.heartbeat = std::chrono::steady_clock::now() - std::chrono::hours(1);
    health.progress = health.heartbeat.load();
    EXPECT_FALSE(health.is_alive());
    health.progress = std::chrono::steady_clock::now();
    EXPECT_TRUE(health.is_alive());
    EXPECT_FALSE(health.is_enforcing());
}

TEST(Cgroups, AreFoundOnAHybridHost) {
    const auto mounts = os::parse_mountinfo("30 1 0:26 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
                                            "31 1 0:27 /pod /part rw - cgroup2 none rw\n"
                                            "32 1 0:27 / /sys/fs/cgroup/uni\\040fied rw shared:9 - cgroup2 none rw\n");
    EXPECT_EQ(must(os::MountedCgroups::find(mounts)).mount_point(), "/sys/fs/cgroup/uni fied");
    EXPECT_THAT(error_of(os::MountedCgroups::find({mounts[0]})), HasSubstr("cgroup v2 is not mounted"));
}

TEST(Tree, GivesOwnersByWholeNames) {
    const auto at = [](std::vector<std::string> names) { return compile::Location{{{1, 2}, std::move(names)}}; };
    const std::string chunk(BH_CHUNK, 'n');
    compile::Tree tree;
    tree.add(at({"d", chunk}), {.flags = BH_EDGE_VALUE, .value = 5});
    EXPECT_EQ(tree.owner_at(at({"d", chunk, "file"})), 5);
    EXPECT_EQ(tree.owner_at(at({"d", chunk + "n"})), 0);
    tree.add(at({"d"}), {.flags = BH_EDGE_PARTITION});
    EXPECT_EQ(tree.owner_at(at({"d", chunk + "n"})), BH_UNCLAIMED);
    EXPECT_EQ(tree.owner_at(at({"d"})), 0);
}

TEST(Denial, BecomesOneLineOfAsciiWhateverItsPathHolds) {
    maps::Registry registry;
    registry.set_project(1, "p");
    const std::string texts = "a\n\x1b\xff\0dir\0"s;
    const auto end = static_cast<__u16>(texts.size());
    compile::Generation generation;
    const uint32_t rule = generation.add_rule(1, "/dir", "p.yaml:3");
    registry.add_rules(generation.rule_origins, true);
    const bh_event event{.project = 1,
                         .rule = rule,
                         .path_end = end,
                         .rest_end = end,
                         .exe_end = end,
                         .set = 1,
                         .reason = BH_READ_ONLY,
                         .object = BH_PATH};
    EXPECT_THAT(denials::json_line(daemon::decode_event(event, texts, registry)),
                testing::AllOf(HasSubstr(R"("path":"/dir/a\n\u001b\ufffd")"), HasSubstr(R"("rule":"p.yaml:3")"),
                               HasSubstr(R"("reason":"read_only")"), testing::MatchesRegex("[ -~]+\n")));
}

} // namespace
} // namespace bulkhead
