// The config folder is read while files are being saved.
#include "config/journal.h"
#include "tests/unit/fake_node.h"

#include <random>

namespace bulkhead::daemon {
namespace {

namespace fs = std::filesystem;

constexpr auto for_ever = std::chrono::hours(1);

struct Saves : FakeNode {
    Saves() { wait_for_removals(for_ever); }

    void wait_for_removals(std::chrono::milliseconds time) {
        debounce.for_removals = time;
        restart();
    }

    // As any user can make the agent do.
    void provoke_a_look() const { ASSERT_FALSE(agent->configuration.find_or_reload("unknown")); }

    [[nodiscard]] std::string in_force() const {
        const auto q = agent->projects.find("q");
        const auto rules = q ? policy::compile_rules((*q)->entries()) : policy::RuleSet();
        return fmt::format("{} {} {} {}", owner_of("/d/q"), owner_of("/d/q2"),
                           policy::describe_rights(policy::rights_at(rules, "/w/open")),
                           policy::describe_rights(policy::rights_at(rules, "/w/secret")));
    }

    const std::string file = folder / "config/projects/q.yaml";
    const std::string whole =
        "name: q\nroots:\n  - /d/q\n  - /d/q2\nfilesystem_policy:\n  read_write:\n    - /w\n  deny:\n    - /w/secret\n";
};

TEST_F(Saves, AThousandInEveryWayGiveNoWrongRule) {
    folder.write("config/projects/q.yaml", whole);
    must(agent->configuration.reload());
    std::mt19937 random(14);
    for (int save = 0; save < 1000; save++) {
        const std::string text = whole + fmt::format("# {:{}}\n", save, 1 + random() % 9);
        const size_t cut = random() % text.size();
        const auto look = [&] {
            provoke_a_look();
            ASSERT_EQ(in_force(), "q q read_write deny") << "save " << save << ", cut at " << cut;
        };
        const auto write_in_two = [&](const std::string &path, int flags) {
            const os::Fd fd = must(os::open_file(path, O_WRONLY | O_CREAT | flags));
            look();
            must(os::write_all(fd.get(), text.substr(0, cut)));
            look();
            must(os::write_all(fd.get(), text.substr(cut)));
            ASSERT_EQ(ftruncate(fd.get(), static_cast<off_t>(text.size())), 0);
        };
        switch (save % 6) {
        case 0: // nano, cp and the shell
            write_in_two(file, O_TRUNC);
            break;
        case 1: // scp, which truncates last
            write_in_two(file, 0);
            break;
        case 2: // vim and emacs
            fs::rename(file, file + "~");
            look();
            write_in_two(file, O_EXCL);
            fs::remove(file + "~");
            break;
        case 3: // git and install
            fs::remove(file);
            look();
            write_in_two(file, O_EXCL);
            break;
        case 4: // sed -i and rsync
            write_in_two(file + ".tmp", O_EXCL);
            fs::rename(file + ".tmp", file);
            break;
        default: // a script that appends, or a writer on another machine
            std::ofstream(file) << text.substr(0, cut);
            look();
            std::ofstream(file, std::ios::app) << text.substr(cut);
        }
        look();
        ASSERT_EQ(agent->configuration.reloads().pending + agent->configuration.reloads().error, "") << "save " << save;
    }
}

TEST_F(Saves, ThatAreOpenArePendingEvenForAnOrder) {
    const os::Fd fd = must(os::open_file(file, O_WRONLY | O_TRUNC));
    must(os::write_all(fd.get(), "name: q\n"));
    const auto reloaded = agent->configuration.reload();
    EXPECT_THAT(error_of(reloaded), HasSubstr("q.yaml is being written"));
    EXPECT_TRUE(reloaded.error().is_pending);
    EXPECT_TRUE(agent->configuration.find_or_reload("new", true).error().is_pending);
    EXPECT_EQ(owner_of("/d/q"), "q");
}

TEST_F(Saves, ThatLoseARootAreLoggedAndBelievedLaterOrOnOrder) {
    fs::remove(file);
    provoke_a_look();
    EXPECT_EQ(owner_of("/d/q"), "q");
    EXPECT_THAT(agent->log, Contains(HasSubstr("lacks the root /d/q of project q")));
    wait_for_removals({});
    folder.write("config/projects/p.yaml", "name: p");
    provoke_a_look();
    EXPECT_EQ(owner_of("/d/p"), "");
    EXPECT_THAT(agent->log, Contains(HasSubstr("no `project` command removed the root /d/p of project p")));
}

TEST_F(Saves, OfACommandAreBelievedAtOnceAndOnlyOnce) {
    const config::Version before = must(config::version_of(file));
    fs::remove(file);
    config::add_commit_record(folder / "config", "projects/q.yaml", before, {});
    provoke_a_look();
    ASSERT_EQ(owner_of("/d/q"), "");

    folder.write("config/projects/q.yaml", whole);
    provoke_a_look();
    fs::rename(file, file + "~");
    provoke_a_look();
    EXPECT_EQ(owner_of("/d/q"), "q");
}

TEST_F(Saves, InProgressAtAStartLeaveTheLastGoodConfiguration) {
    fs::rename(file, file + "~");
    debounce.for_writers = for_ever;
    restart();
    EXPECT_EQ(owner_of("/d/q"), "q");
}

TEST_F(Saves, AFolderThatIsUnmountedIsNotAnEmptyOne) {
    wait_for_removals({});
    fs::remove_all(folder / "config/projects");
    provoke_a_look();
    restart();
    EXPECT_EQ(owner_of("/d/q"), "q");
    EXPECT_THAT(agent->configuration.reloads().error, HasSubstr("has lost its projects/"));
    must(agent->configuration.reload());
    EXPECT_EQ(owner_of("/d/q"), "");
}

} // namespace
} // namespace bulkhead::daemon
