#include "agent/server/permissions.h"
#include "tests/unit/fake_node.h"

namespace bulkhead::daemon {
namespace {

using namespace std::chrono_literals;

struct Quotas : FakeNode {
    void set(const std::string &quotas) {
        folder.write("config/agent.yaml", "quotas: " + quotas);
        must(agent->configuration.reload());
    }

    Result<> start(uid_t user, const api::FdRule &rule = {}, const std::string &cgroup = "/free") {
        return agent->sandbox_service.confine(process_in(cgroup, user), nullptr, {.has_rules = true, .rules = {rule}});
    }

    // The refusal that ends a user's run of sandboxes, each with its own rule.
    std::pair<int, std::string> start_without_end(uid_t user, api::FdRule rule) {
        rule.beneath.emplace_back();
        for (int started = 0;; started++) {
            rule.beneath.back() = fmt::format("{}-{}", user, started);
            if (const auto refused = start(user, rule); !refused) {
                return {started, refused.error().message};
            }
        }
    }

    void end_all() {
        std::erase_if(kernel.cgroups.processes, [](const auto &process) { return process.first != getpid(); });
        agent->sandboxes.on_tick();
    }
};

TEST_F(Quotas, StopOneUserAndNobodyElseUntilTheSandboxesEnd) {
    const std::vector<std::tuple<std::string, api::FdRule, int, std::string>> cases = {
        {"{sandboxes: 5}", {}, 5, "quota of 5 sandboxes; it is quotas.sandboxes"},
        {"{components: 70}", {.beneath = split("a/b/c/d/e/f/g/h/i/j/k/l/m/n/o/p/q/r", '/')}, 3, "quotas.components"},
        {"{records: 1MiB}", {.path = std::string(400'000, 'p')}, 2, "quotas.records"}};
    for (const auto &[quotas, rule, allowed, cause] : cases) {
        set(quotas);
        const auto [started, refusal] = start_without_end(1000, rule);
        EXPECT_EQ(started, allowed) << quotas;
        EXPECT_THAT(refusal, HasSubstr(cause));
        restart();
        EXPECT_EQ(
            start_without_end(1000, {.beneath = split(joined(rule.beneath, "/") + "/other", '/'), .path = rule.path})
                .first,
            0)
            << quotas;
        EXPECT_EQ(error_of(start(2000, rule)), "no error");
        EXPECT_EQ(error_of(start(0, rule)), "no error");
        end_all();
        EXPECT_EQ(start_without_end(1000, rule).first, allowed) << quotas;
        end_all();
    }
}

TEST_F(Quotas, CountEqualRulesOnce) {
    set("{components: 3}");
    for (int count = 0; count < 5; count++) {
        EXPECT_EQ(error_of(start(1000, {.beneath = {"a", "b"}})), "no error");
    }
}

TEST_F(Quotas, OfANestedSandboxAreThoseOfTheOneAroundIt) {
    set("{sandboxes: 1}");
    must(start(1000));
    EXPECT_THAT(error_of(start(100'001, {}, kernel.cgroups.processes.at(last_pid))), HasSubstr("user 1000 would pass"));
}

TEST_F(Quotas, HoldAFilesystemAgainstItsUserUntilItIsUnmounted) {
    set("{filesystems: 3}");
    EXPECT_THAT(start_without_end(1000, {.is_private = true}).second, HasSubstr("quotas.filesystems"));
    end_all();
    EXPECT_FALSE(start(1000, {.is_private = true}));
    EXPECT_TRUE(start(2000, {.is_private = true}));
    kernel.locator.mounted = {1};
    EXPECT_TRUE(start(1000, {.is_private = true}));
}

TEST(QuotaTracker, KeepsHalfOfEachMapFromAllUsersTogether) {
    QuotaTracker tracker;
    uid_t user = 1;
    for (; tracker.admit({user}, {}); user++) {
        tracker.charge({user});
    }
    EXPECT_EQ(user - 1, BH_MAX_BINDINGS / 2);
    EXPECT_THAT(error_of(tracker.admit({user}, {})), HasSubstr("kept for root, jobs and pods"));
}

TEST(RateLimiter, GiveAUserItsShareOfTheTimeAndNoMore) {
    RateLimiter limiter;
    RateLimiter::Clock::time_point now;
    int served = 0;
    for (; now < RateLimiter::Clock::time_point(100s); now += 100ms) {
        if (const auto admitted = limiter.admit(1000, 25, now)) {
            limiter.charge(1000, 25, now, now + 100ms);
            served++;
        } else {
            EXPECT_TRUE(admitted.error().is_pending);
            EXPECT_THAT(admitted.error().message, HasSubstr("quotas.time"));
        }
        EXPECT_TRUE(limiter.admit(2000, 25, now));
    }
    EXPECT_NEAR(served, 250, 2);
}

} // namespace
} // namespace bulkhead::daemon
