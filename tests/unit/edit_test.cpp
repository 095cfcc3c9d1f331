#include "config/project_edit.h"
#include "policy/decision/rules.h"
#include "policy/format/removals.h"
#include "sandbox/learn/policy.h"
#include "tests/unit/helpers.h"

#include <random>

namespace bulkhead::config {
namespace {

std::string edited(const std::string &text, decltype(add_root) edit, const std::string &path) {
    ConfigFiles files{"/c", {{"projects/any.yaml", text}}};
    const auto name = edit(files, "p", path);
    return name ? files.texts.at(*name) : name.error().message;
}

TEST(Roots, AreAddedAndRemovedInTheStyleOfTheFile) {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"# é\nname: p\nroots:\n  - /a  # first\nmode: audit\n",
         "# é\nname: p\nroots:\n  - /a  # first\n  - /b\nmode: audit\n"},
        {"\ufeffname: p\r\nroots:\r\n- /a/\r\n", "\ufeffname: p\r\nroots:\r\n- /a/\r\n- /b\r\n"},
        {"name: p\nroots: [/a, '/it''s'] # c", "name: p\nroots: [/a, '/it''s', /b] # c"},
        {"name: p\rroots:\r- /a\r", "name: p\rroots:\r- /a\r- /b\r"},
        {"name: p\nroots: []\n", "name: p\nroots: [/b]\n"},
        {R"({"name": "p", "roots": ["/a\""]})", R"({"name": "p", "roots": ["/a\"", "/b"]})"}};
    for (const auto &[before, after] : cases) {
        EXPECT_EQ(edited(before, add_root, "/b/"), after);
        EXPECT_EQ(edited(after, add_root, "/b"), after);
        EXPECT_EQ(edited(after, remove_root, "/b"), before);
    }
    EXPECT_EQ(edited("name: p", add_root, "/a: b, #c"), "name: p\nroots:\n  - \"/a: b, #c\"\n");
    EXPECT_EQ(edited("roots:\nname: p", add_root, "/a"), "roots: [/a]\nname: p");
    EXPECT_EQ(edited("name: p\nroots: [/a, /b, /a/]", remove_root, "/a"), "name: p\nroots: [/b]");
}

TEST(Roots, AreLeftAloneWhereAnEditWouldGoWrong) {
    EXPECT_THAT(edited("name: p\nfilesystem_policy: {no_execute: &r [/a]}\nroots: *r", add_root, "/b"),
                HasSubstr("by hand"));
    EXPECT_THAT(edited("name: p", add_root, "/${PROJECT}"), HasSubstr("cannot name"));
    EXPECT_THAT(edited("name: p", remove_root, "/a"), HasSubstr("is not a root"));
}

TEST(Roots, MoveWithTheirRulesWhateverTheStyleOfEitherFile) {
    const std::vector<std::string> givers = {
        "name: p\nroots:\n- /a # ours\n- /b\nfilesystem_policy:\n  deny:\n    - /a/k\n    - /b/k\n  read_only: "
        "[/a/**/r]\n"
        "shares:\n  - path: /a/s\n    with: [q]\n  - {path: /b/s, with: [q]}\n",
        R"({"name": "p", "roots": ["/a", "/b"], "shares": [{"path": "/b/s", "with": ["q"]}, {"path": "/a/s", "with": ["q"]}],)"
        R"( "filesystem_policy": {"deny": ["/b/k", "/a/k"], "read_only": ["/a/**/r"]}})"};
    const std::vector<std::string> takers = {"name: q",
                                             "\ufeffname: q\r\nfilesystem_policy:\r\nroots:\r\n",
                                             R"({"name": "q"})",
                                             "filesystem_policy:\n  include: [system] # why\n# more\nname: q\n",
                                             "name: q\nfilesystem_policy: {}\nroots: []",
                                             "name: q\nfilesystem_policy:\n  deny:\n  read_only: null\n"};
    const auto terms = [](const std::string &text) {
        return terms_of(must(parse_project(must(parse_yaml(text, "f")))));
    };
    for (const std::string &giver : givers) {
        for (const std::string &taker : takers) {
            ConfigFiles files{"/c", {{"projects/p.yaml", giver}, {"projects/q.yaml", taker}}};
            ASSERT_EQ(error_of(move_root(files, "/a/", "q")), "no error") << giver << taker;
            EXPECT_EQ(
                terms(files.texts["projects/p.yaml"]),
                terms("{name: p, roots: [/b], filesystem_policy: {deny: [/b/k]}, shares: [{path: /b/s, with: [q]}]}"));
            EXPECT_EQ(terms(files.texts["projects/q.yaml"]),
                      terms("{name: q, roots: [/a], filesystem_policy: {deny: [/a/k], read_only: [/a/**/r]}}"));
        }
    }
}

TEST(Modes, AreSetInTheStyleOfTheFile) {
    for (const auto &[before, after] : std::map<std::string, std::string>{
             {"name: p\nmode: audit # for now\n", "name: p\nmode: ownership # for now\n"},
             {"name: p", "name: p\nmode: ownership\n"},
             {R"({"name": "p"})", R"({"mode": "ownership", "name": "p"})"}}) {
        ConfigFiles files{"/c", {{"projects/p.yaml", before}}};
        EXPECT_TRUE(must(ProjectFile::open(files, "p")).set_mode(Mode::ownership));
        EXPECT_EQ(files.texts["projects/p.yaml"], after);
    }
}

TEST(Roots, GiveAnInstanceOfATemplateItsOwnFile) {
    const Folder folder = {{"p/file", ""}, {"q/file", ""}};
    ConfigFiles files{"/c", {{"projects/all.yaml", "mode: audit\ndiscover: " + folder / "${PROJECT}\n"}}};
    EXPECT_EQ(must(add_root(files, "p", "/more")), "projects/p.yaml");
    EXPECT_EQ(files.texts.at("projects/p.yaml"),
              "version: 1\nname: \"p\"\nfollows: " + std::string(parent_of(folder / "p")) + "\nroots:\n  - /more\n");
    EXPECT_THAT(error_of(delete_project(files, "q")), HasSubstr("comes from the template"));
}

TEST(Learning, GrantsAllThatWasUsedInFewLinesAndNeverATopDirectory) {
    std::mt19937 random(11);
    for (int round = 0; round < 30; round++) {
        learn::Usage usage;
        for (int use = 0; use < 200; use++) {
            std::string path = fmt::format("/top/{}", random() % 5);
            for (unsigned depth = random() % 5; depth > 0; depth--) {
                path += std::array{"/a", "/b #", "/é", "/a-b"}.at(random() % 4);
            }
            usage.rights[path] = random() % 20 == 0 ? BH_WRITE : BH_READ;
        }
        const std::string text = learned_policy(usage, {});
        const RuleSet rules = compile_rules(must(sandbox_of(text)).filesystem.entries);
        for (const auto &[path, rights] : usage.rights) {
            ASSERT_EQ(rights & ~rights_at(rules, path), 0) << path << "\n" << text;
        }
        EXPECT_EQ(rights_at(rules, "/top"), 0);
        EXPECT_LT(std::ranges::count(text, '\n'), 25) << text;
    }
}

} // namespace
} // namespace bulkhead::config
