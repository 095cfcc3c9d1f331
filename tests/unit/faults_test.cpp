// Each change of the kernel's state, and each write of a file, fails in turn. What is left is the old state or the new.
#include "agent/projects/persisted_state.h"
#include "tests/unit/fake_node.h"
#include "tests/unit/in_force.h"

#include <sys/resource.h>

#include <csignal>

namespace bulkhead::daemon {
namespace {

struct Node : FakeNode {
    void TestBody() override {}

    // All that the kernel would enforce, without the numbers that it has for it.
    [[nodiscard]] std::string state() const {
        std::string text = fmt::format("owners {},{},{};", owner_of("/d/p"), owner_of("/d/q"), owner_of("/d/r"));
        text += InForce(kernel, agent->registry).text();
        for (const auto &[path, id] : kernel.cgroups.ids) {
            if (kernel.bindings.contains(id)) {
                const bh_binding binding = binding_of(path);
                text += fmt::format("; {} {} {} {} {}", parent_of(path), project_of(path), binding.flags,
                                    size_of(binding.rules), agent->registry.workload(id)->sets.size());
            }
        }
        const std::string own(name_of(folder.path())); // which differs between nodes
        for (size_t at = 0; (at = text.find(own)) != std::string::npos;) {
            text.erase(at, own.size());
        }
        return text;
    }

    [[nodiscard]] size_t size_of(uint32_t node) const {
        size_t size = 0;
        for (const compile::Edge &edge : kernel.edges.all()) {
            size += edge.key.node == node ? 1 + size_of(edge.value.node) : 0;
        }
        return size;
    }

    void move_a_root() const {
        folder.write("config/projects/q.yaml", "{name: q, filesystem_policy: {include: [], read_only: [/t]}}");
        folder.write("config/projects/r.yaml",
                     "{name: r, roots: [/d/q, /d/r], match: {cgroups: [/r*]}, filesystem_policy: {include: []}}");
    }
};

using Action = std::function<Result<>()>;

// `prepare` gives what to do to a fresh node. `verify` gets that node after a fault, its state before, its state
// without a fault, and the result.
void fail_each_step(
    const std::function<Action(Node &)> &prepare, int code,
    const std::function<void(Node &, const std::string &, const std::string &, const Result<> &)> &verify) {
    Node sound;
    must(prepare(sound)());
    const std::string expected = sound.state();
    for (int step = 1;; step++) {
        SCOPED_TRACE(fmt::format("step {}", step));
        Node node;
        const Action action = prepare(node);
        const std::string before = node.state();
        node.kernel.faults = {step, code};
        const Result<> result = action();
        if (std::exchange(node.kernel.faults.countdown, 0) != 0) {
            EXPECT_GT(step, 1);
            return;
        }
        verify(node, before, expected, result);
        EXPECT_EQ(error_of(action()), "no error");
        EXPECT_EQ(node.state(), expected);
        node.restart();
        EXPECT_EQ(node.state(), expected);
    }
}

void expect_old_or_new(Node &node, const std::string &before, const std::string &after, const Result<> &result) {
    EXPECT_EQ(node.state(), result ? after : before);
}

TEST(Faults, OfAReload) {
    fail_each_step(
        [](Node &node) -> Action {
            node.kernel.cgroups.make("/running");
            node.move_a_root();
            return [&node] { return node.agent->configuration.reload(); };
        },
        ENOMEM,
        [](Node &node, const std::string &before, const std::string &after, const Result<> &result) {
            expect_old_or_new(node, before, after, result);
            const Configuration &configuration = node.agent->configuration;
            EXPECT_EQ(configuration.reloads().error.empty(), result.has_value());
            EXPECT_EQ(node.agent->projects.find("r").has_value(), result.has_value());
            // The one step after the switch is the matching, and health says if that has failed.
            EXPECT_EQ(configuration.sync_error().empty(), !result || node.kernel.bindings.matched.size() == 1);
        });
}

// One fault alone never stops it, since the whole folder is then loaded.
TEST(Faults, OfAnAmendmentAndOfTheAgentAfterIt) {
    for (const bool restarts : {false, true}) {
        fail_each_step(
            [](Node &node) -> Action {
                node.move_a_root();
                return [&node] { return node.agent->configuration.reload(config::Trigger::request); };
            },
            ENOMEM,
            [&](Node &node, const std::string & /*before*/, const std::string &after, const Result<> &result) {
                EXPECT_EQ(error_of(result), "no error");
                EXPECT_EQ(node.state(), after);
                restarts ? node.restart() : must(node.agent->configuration.reload());
                EXPECT_FALSE(node.kernel.generations.amended);
                EXPECT_EQ(node.kernel.generations.patterns.size(), 3); // r's, and two for jobs
                EXPECT_TRUE(std::ranges::none_of(
                    node.kernel.edges.all(), [](const compile::Edge &edge) { return edge.key.text[BH_CHUNK] != 0; }));
            });
    }
}

TEST(Faults, OfAStartWithAFullMapLeaveTheLastAgentsRulesUntilThereIsRoom) {
    fail_each_step(
        [](Node &node) -> Action {
            node.move_a_root();
            return [&node]() -> Result<> {
                node.restart();
                return {};
            };
        },
        ENOSPC,
        [](Node &node, const std::string &before, const std::string &after, const Result<> & /*result*/) {
            EXPECT_EQ(node.state(), node.agent->configuration.reloads().error.empty() ? after : before);
            node.agent->configuration.on_tick();
            EXPECT_EQ(node.state(), after);
        });
}

TEST(Faults, ThatLastDoNotStopAStartAndEndByThemselves) {
    Node node;
    const std::string before = node.state();
    node.kernel.faults = {.code = ENOSPC, .is_lasting = true};
    node.restart();
    EXPECT_EQ(node.state(), before);
    EXPECT_THAT(node.agent->configuration.sync_error(), HasSubstr("the last agent's rules stay in force"));
    EXPECT_TRUE(node.agent->projects.find("q"));
    node.kernel.faults = {};
    node.agent->configuration.on_tick();
    EXPECT_EQ(node.agent->configuration.sync_error() + node.agent->configuration.reloads().error, "");
}

TEST(Faults, OfASandbox) {
    fail_each_step(
        [](Node &node) -> Action {
            return [&node, requester = node.process_in("/free", 1000)] {
                return node.agent->sandbox_service.confine(
                    requester, must(node.agent->projects.find("p")),
                    {.has_rules = true, .rules = {{.beneath = {"w", "x"}, .rights = BH_READ}}});
            };
        },
        ENOMEM,
        [](Node &node, const std::string &before, const std::string &after, const Result<> &result) {
            expect_old_or_new(node, before, after, result);
            EXPECT_THAT(node.kernel.cgroups.descendants("/free"), IsEmpty());
            EXPECT_THAT(node.kernel.pinned_store.read(maps::PinnedStore::Kind::sandbox), IsEmpty());
            EXPECT_EQ(node.kernel.edges.size(), Node().kernel.edges.size());
        });
}

TEST(Faults, OfABindAndOfAPod) {
    fail_each_step(
        [](Node &node) -> Action {
            node.kernel.cgroups.make("/service");
            return [&node] { return node.agent->manual.bind("/service", 1); };
        },
        ENOMEM, expect_old_or_new);
    fail_each_step(
        [](Node &node) -> Action {
            node.kernel.cgroups.make("/kubepods/poda");
            return [&node] { return node.agent->pods.events().on_pod({"id", "a", "web", {"p"}, "/kubepods/poda"}); };
        },
        ENOMEM, expect_old_or_new);
}

// Its job is bound first, for ownership, and stays so if the step is then refused.
TEST(Faults, OfAJobsStep) {
    const std::string step = "/slurmstepd.scope/job_7/step_0";
    for (const bool has_tasks : {false, true}) {
        fail_each_step(
            [&](Node &node) -> Action {
                node.kernel.cgroups.make(step + "/user");
                const auto ask = [&node, stepd = node.process_in(step + "/slurm")](bool with_tasks) -> Result<> {
                    TRY(node.agent->jobs.bind(
                        stepd.caller.pid, stepd.peer.cgroup,
                        {.job = "7", .has_account = true, .account = "p", .has_tasks = with_tasks}));
                    return {};
                };
                must(has_tasks ? ask(false) : Result<>());
                return [=] { return ask(has_tasks); };
            },
            ENOMEM, expect_old_or_new);
    }
}

// The disk fills after each number of bytes in turn.
TEST(Faults, OfTheLastGoodCopyLeaveTheNewOneOrNone) {
    Node node;
    signal(SIGXFSZ, SIG_IGN);
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    for (rlim_t room = 0;; room += 37) {
        must(node.agent->configuration.reload());
        const std::string text = fmt::format("{{name: q, roots: [/d/q{}]}}", room);
        node.folder.write("config/projects/q.yaml", text);
        const rlimit lowered{room, limit.rlim_max};
        setrlimit(RLIMIT_FSIZE, &lowered);
        const auto reloaded = node.agent->configuration.reload();
        setrlimit(RLIMIT_FSIZE, &limit);
        EXPECT_EQ(error_of(reloaded), "no error");
        EXPECT_EQ(node.owner_of(fmt::format("/d/q{}", room)), "q");
        if (const auto saved = load_last_good(node.folder / "state", node.folder / "config")) {
            EXPECT_EQ(saved->texts.at("projects/q.yaml"), text);
            EXPECT_GT(room, 0);
            return;
        }
        EXPECT_THAT(node.agent->log, Contains(HasSubstr("a restart will need a good config folder")));
        EXPECT_TRUE(std::filesystem::is_empty(node.folder / "state"));
    }
}

} // namespace
} // namespace bulkhead::daemon
