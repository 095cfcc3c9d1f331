#include "policy/decision/glob.h"
#include "tests/unit/helpers.h"

#include <random>

namespace bulkhead::config {
namespace {

TEST(SandboxPolicy, ReadsEveryKey) {
    const auto policy = must(sandbox_of(R"(
version: 1
filesystem_policy:
  include: [gpu]
  read_only: [/a//b/./]
  read_write: ["/w/${USER}"]
landlock: {compatibility: hard_requirement}
process: {run_as_user: sandbox, run_as_group: 7, umask: 027}
network_policies: {any: {endpoints: [{host: a.org, port: 1}]}}
network_middlewares: {}
)",
                                        {{"USER", "ann"}}));
    EXPECT_THAT(policy.filesystem.entries,
                ElementsAre(Entry{Kind::read_only, "/a/b", "p.yaml:5"}, Entry{Kind::read_write, "/w/ann", "p.yaml:6"}));
    EXPECT_THAT(policy.filesystem.presets, ElementsAre("gpu"));
    EXPECT_TRUE(policy.hard_requirement);
    EXPECT_EQ(policy.user + policy.group, "sandbox7");
    EXPECT_EQ(policy.umask, 027);
    EXPECT_EQ(policy.warnings.size(), 1);
}

TEST(SandboxPolicy, IncludesTheWorkdirOnlyWithoutTheSection) {
    EXPECT_TRUE(must(sandbox_of("version: 1")).filesystem.include_workdir);
    EXPECT_FALSE(must(sandbox_of("filesystem_policy: {}")).filesystem.include_workdir);
    EXPECT_FALSE(must(sandbox_of("filesystem_policy:")).filesystem.include_workdir);
}

TEST(SandboxPolicy, NamesTheLineAndTheCause) {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"\nlandlock: {compatibility: strict}",
         "p.yaml:2: compatibility: unknown value strict; choose from: best_effort, hard_requirement"},
        {"filesystem_policy:\n  readonly: [/a]", "p.yaml:2: filesystem_policy: unknown key readonly; choose from:"},
        {"version: 1\nversion: 1", "p.yaml:2: the key version is repeated"},
        {"version: 2", "choose from: 1"},
        {"filesystem_policy: {read_write: [/]}", "/ is refused"},
        {"filesystem_policy: {read_only: [a]}", "not an absolute path"},
        {"filesystem_policy: {read_only: [/a/../b]}", "contains '..'"},
        {"filesystem_policy: {read_only: /a}", "expected a list"},
        {"filesystem_policy: {deny: [/a /b]}", "looks like several paths"},
        {"filesystem_policy: {deny: [/a/*.key]}", "looks like a glob"},
        {"filesystem_policy: {read_only: [/a], read_write: [/a/]}", "but read_only at p.yaml:1"},
        {"filesystem_policy: {read_only: ['/${PATH}']}", "unknown variable PATH"},
        {"filesystem_policy: {read_only: ['/${SESSION}']}", "has no value"},
        {"process: {run_as_user: root}", "cannot ask to be root"},
        {"process: {run_as_user: '00'}", "cannot ask to be root"},
        {"process: {umask: 089}", "not an octal mask"},
        {"landlock: {compatibility: }", "a value is missing"},
        {"version: 1\n---\nversion: 1", "p.yaml:3: a second document"},
        {"# nothing\n", "the file is empty"},
        {"a: &a [*a]", "an alias refers to the value that contains it"},
        {"\"\\e[2J\": 1", R"(unknown key "\x1b[2J")"},
        {"version: \"\xff\"", "not UTF-8"},
    };
    for (const auto &[text, cause] : cases) {
        EXPECT_THAT(error_of(sandbox_of(text)), HasSubstr(cause)) << text;
    }
}

TEST(SandboxPolicy, AValueCannotLeaveItsDirectory) {
    for (const char *session : {"..", ".", "a/b", "/"}) {
        EXPECT_THAT(error_of(sandbox_of("filesystem_policy: {read_write: ['/s/.${SESSION}']}", {{"SESSION", session}})),
                    HasSubstr("not a plain name"));
    }
}

TEST(Yaml, NestsThirtyTwoDeepAndNoMore) {
    const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
    EXPECT_EQ(error_of(parse_yaml(nested(32), "f")), "no error");
    EXPECT_THAT(error_of(parse_yaml(nested(33), "f")), HasSubstr("nested more than 32"));
}

TEST(Yaml, DamagedInputGivesAPolicyOrALocatedError) {
    const std::string sound = "filesystem_policy:\n  read_only: &a [/a, '/b']\n  no_execute: *a\nprocess: {umask: 7}\n";
    const std::string_view bytes("[]{}&*!|>'\"#:,-? \n\t\0\xff", 21);
    std::mt19937 random(1);
    for (int round = 0; round < 2000; round++) {
        std::string text = sound;
        for (int change = 0; change < 3; change++) {
            text[random() % text.size()] = bytes[random() % bytes.size()];
        }
        EXPECT_THAT(error_of(sandbox_of(text)), testing::MatchesRegex("no error|p\\.yaml:[0-9]+: [^\n]+")) << text;
    }
}

TEST(Config, RefusesProjectsThatContradict) {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"{name: q, roots: [/d/p]}", "overlaps the root /d/p of p"},
        {"{name: q, roots: [/d/p/sub]}", "overlaps"},
        {"{name: q, roots: [/d]}", "overlaps"},
        {"{name: q, filesystem_policy: {read_only: [/d/p/x]}}", "points into the root /d/p of project p"},
        {"{name: p}", "also defined"},
        {"{name: q, match: {cgroups: [/job]}}", "also matches project p"},
        {"{name: ../q}", "not a valid name"},
        {"{name: q, mode: permissive}", "choose from: enforce, audit"},
        {"{name: q, roots: [/d/p2], filesystem_policy: {read_only: [/d]}}", "no error"},
    };
    for (const auto &[text, cause] : cases) {
        const Folder folder{{"projects/p.yaml", "{name: p, roots: [/d/p], match: {cgroups: [/job]}}"},
                            {"projects/q.yaml", text}};
        EXPECT_THAT(error_of(load_config(folder.path())), HasSubstr(cause)) << text;
    }
}

TEST(Config, ANamedFileOverridesItsInstanceOfATemplate) {
    const Folder folder{{"areas/one/file", ""}, {"areas/two/file", ""}, {"areas/not-a-directory", ""}};
    folder.write("projects/all.yaml",
                 "{discover: '" + folder / "areas/${PROJECT}', mode: audit, members: {groups: ['g-${PROJECT}']}}");
    folder.write("projects/two.yaml", "{name: two, roots: [" + folder / "areas/two]}");
    const Config config = must(load_config(folder.path()));
    ASSERT_EQ(config.projects.size(), 2);
    EXPECT_EQ(config.projects.at("one").mode, Mode::audit);
    EXPECT_THAT(config.projects.at("one").groups, ElementsAre("g-one"));
    EXPECT_EQ(config.projects.at("one").roots.at(0).path, folder / "areas/one");
    EXPECT_EQ(config.projects.at("two").mode, Mode::enforce);
    EXPECT_THAT(config.settings.partitioned, ElementsAre(folder / "areas"));
}

TEST(Config, TakesSnapshotDirectoriesAsTheyAreTyped) {
    const auto names = [](const std::string &item) -> Result<SnapshotNames> {
        return TRY(parse_settings(TRY(parse_yaml("snapshots: ['" + item + "']", "agent.yaml")))).snapshots;
    };
    for (const char *item : {"~snapshot", "~snapshot/", "~snapshot/*", " ~snapshot/*/ "}) {
        EXPECT_EQ(must(names(item)).at("~snapshot"), 2) << item;
    }
    EXPECT_EQ(must(names(".snapshots/*/snapshot")).at(".snapshots"), 3);
    for (const char *item : {"/data/.snapshot", "/", "*.snap", "..", "a-name-of-twenty-seven-bytes"}) {
        EXPECT_THAT(error_of(names(item)), HasSubstr("is not like ~snapshot")) << item;
    }
}

TEST(Glob, RefusesWhatTheKernelCannotMatch) {
    EXPECT_THAT(error_of(compile_glob("/a[b")), HasSubstr("classes"));
    EXPECT_THAT(error_of(compile_glob("/[a][b][c][d][e]")), HasSubstr("up to 4 classes"));
    EXPECT_THAT(error_of(compile_glob(std::string(256, 'a'))), HasSubstr("the limit is 255"));
    EXPECT_EQ(must(compile_glob("/\\*")).tokens[1], '\\');
}

} // namespace
} // namespace bulkhead::config
