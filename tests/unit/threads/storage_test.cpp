// Calls that hang. tests/kernel/site_stalls.py has real FUSE and NFS servers.
#include "base/storage.h"
#include "tests/unit/fake_node.h"

#include <atomic>
#include <semaphore>
#include <thread>

namespace bulkhead::daemon {
namespace {

// While it lasts, a call on the path hangs.
class Hang {
  public:
    explicit Hang(const std::string &path) {
        const auto hang = [](const std::string &own, const decltype(ends_) &ends) {
            return os::blocking_call(own, os::Touch::contents, [&](const std::string & /*path*/) -> Result<> {
                ends->acquire();
                return {};
            });
        };
        result = os::try_with_io_timeout(std::chrono::milliseconds(8), hang, path, ends_);
    }
    Hang(const Hang &) = delete;
    Hang &operator=(const Hang &) = delete;
    ~Hang() {
        ends_->release();
        while (!os::stalled_places().empty()) {
            std::this_thread::yield();
        }
    }

    std::optional<Result<>> result;

  private:
    std::shared_ptr<std::binary_semaphore> ends_ = std::make_shared<std::binary_semaphore>(0);
};

TEST(Workers, ShowLifeOnlyWhileTheirCallsReturn) {
    static std::atomic<int> signs;
    os::while_workers_advance([] { signs++; });
    const auto call_until_seen = [] {
        while (signs < 3) {
            must(config::version_of("/"));
        }
        return true;
    };
    EXPECT_TRUE(os::try_with_io_timeout(std::chrono::milliseconds(80), call_until_seen));
    signs = 0;
    EXPECT_FALSE(Hang("/hangs").result);
    EXPECT_LE(signs, 1); // for its start
    os::while_workers_advance([] {});
}

struct Stalls : FakeNode {
    Stalls() {
        std::filesystem::create_directories(folder / "slow/areas/one");
        std::filesystem::create_directory_symlink("/d/target", folder / "slow/link");
        folder.write("config/projects/s.yaml",
                     fmt::format("{{name: s, roots: [{0}/plain, {0}/link]}}", folder / "slow"));
        folder.write("config/projects/all.yaml", fmt::format("discover: '{}/${{PROJECT}}'", folder / "slow/areas"));
        must(agent->configuration.reload());
    }

    [[nodiscard]] std::string owners() const {
        return joined({owner_of(folder / "slow/plain"), owner_of("/d/target"), owner_of(folder / "slow/areas/one")},
                      " ");
    }
};

TEST_F(Stalls, FailFurtherCallsAtOnceAndEndByThemselves) {
    {
        const Hang hang(folder / "slow");
        EXPECT_FALSE(hang.result.has_value());
        EXPECT_THAT(os::stalled_places(), ElementsAre(folder / "slow"));
        EXPECT_EQ(site::resolve(folder / "slow/link").error, ETIMEDOUT);
        EXPECT_EQ(site::resolve(folder / "config").error, 0);
    }
    EXPECT_EQ(site::resolve(folder / "slow/link").path, "/d/target");
}

TEST_F(Stalls, LeaveRootsSymlinksAndInstancesAsTheyWereAcrossAReloadAndARestart) {
    const Hang hang(folder / "slow");
    folder.write("config/projects/r.yaml", "{name: r, roots: [/d/r]}");
    must(agent->configuration.reload());
    EXPECT_EQ(owners() + " " + owner_of("/d/r"), "s s one r");
    restart();
    EXPECT_EQ(owners(), "s s one");
    EXPECT_THAT(agent->projects.problems(), IsEmpty());
}

TEST_F(Stalls, MakeANewRootAProblemUntilItIsFollowed) {
    std::filesystem::create_directory_symlink("/d/hidden", folder / "slow/new");
    {
        const Hang hang(folder / "slow");
        folder.write("config/projects/r.yaml", fmt::format("{{name: r, roots: [{}]}}", folder / "slow/new"));
        must(agent->configuration.reload());
        restart();
        EXPECT_EQ(owner_of(folder / "slow/new"), "r");
        EXPECT_THAT(agent->projects.problems(), ElementsAre(HasSubstr("slow/new holds only as it is written")));
    }
    agent->configuration.on_tick();
    EXPECT_EQ(owner_of("/d/hidden"), "r");
    EXPECT_THAT(agent->projects.problems(), IsEmpty());
}

TEST_F(Stalls, OfTheConfigFolderLeaveTheLastGoodOne) {
    {
        const Hang hang(folder / "config");
        EXPECT_THAT(error_of(agent->configuration.reload()), HasSubstr("does not answer"));
        restart();
        EXPECT_EQ(owners(), "s s one");
    }
    agent->configuration.on_tick();
    EXPECT_EQ(agent->configuration.reloads().error, "");
}

constexpr auto captures = [unused = 0] { return unused; };
static_assert(!os::Stage<decltype(captures)> && !os::WorkerArgument<const int *> &&
              !os::WorkerArgument<std::string_view>);

TEST(Workers, HoldNoDescriptorOfTheProcess) {
    const os::Fd held = must(os::open_file("/", O_PATH));
    EXPECT_EQ(os::with_io_timeout([](int fd) { return fcntl(fd, F_GETFD); }, held.get()), -1);
    EXPECT_EQ(fcntl(held.get(), F_GETFD), FD_CLOEXEC);
}

} // namespace
} // namespace bulkhead::daemon
