#include "compile/limits.h"
#include "policy/decision/decide.h"
#include "tests/unit/helpers.h"
#include "tests/unit/run_automaton.h"

#include <random>

namespace bulkhead::config {
namespace {

constexpr std::string_view checkout_rules = "read_write: [/w], deny: [/w/**/.env*], read_only: [/w/**/.git/hooks], "
                                            "except: [/w/**/node_modules, /w/**/.env.example, /w/**/.yarn/cache]";

bh_reason reason_under(std::string_view rules, const Question &question) {
    return decide({{}, {}, {}}, {.sandboxes = {compile_rules(entries_of(std::string(rules)))}}, question).reason;
}

// By both forms of the decision.
unsigned rights_under(std::string_view rules, const std::string &path) {
    const RuleSet set = compile_rules(entries_of(std::string(rules)));
    const unsigned rights = rights_with_patterns(set, path);
    EXPECT_EQ(decide({{}, {}, {}}, {.sandboxes = {set}}, {Action::inspect, path}).standing.rights, rights) << path;
    return rights;
}

TEST(Exceptions, LiftEveryPatternAtAndBeneathAMatch) {
    for (const char *path : {"/w/.env.example", "/w/a/node_modules/p/.env", "/w/node_modules/.git/hooks/f",
                             "/w/.yarn/cache/.env", "/w/node_modules/.env.d/node_modules/f"}) {
        EXPECT_EQ(rights_under(checkout_rules, path), read_write_rights) << path;
        EXPECT_EQ(reason_under(checkout_rules, {Action::create, path}), BH_ALLOWED) << path;
    }
    for (const char *path : {"/w/.env", "/w/node_modules2/.env", "/w/.yarn/.env", "/w/cache/.env"}) {
        EXPECT_EQ(rights_under(checkout_rules, path), 0) << path;
    }
}

TEST(Exceptions, LeaveAMatchAboveThemInForce) {
    EXPECT_EQ(rights_under(checkout_rules, "/w/.env.d/node_modules/f"), 0);
    EXPECT_EQ(rights_under(checkout_rules, "/w/.git/hooks/.env.example"), read_only_rights);
}

TEST(Exceptions, GrantNothing) {
    const std::string rules = "read_only: [/w], deny: [/w/lib/key, /w/**/.env], except: [/**/lib]";
    EXPECT_EQ(rights_under(rules, "/w/lib/.env"), read_only_rights);
    EXPECT_EQ(rights_under(rules, "/w/lib/key"), 0);
    EXPECT_EQ(reason_under(rules, {Action::read, "/lib/f"}), BH_UNDECLARED);
}

TEST(Exceptions, HoldInTheirOwnDirectoryWhereverThePatternsLies) {
    const std::string rules = "read_write: [/w], deny: [/w/a/**/key], except: [/w/**/above, /w/a/b/**/beneath]";
    EXPECT_EQ(rights_under(rules, "/w/a/above/key"), read_write_rights);
    EXPECT_EQ(rights_under(rules, "/w/a/b/beneath/key"), read_write_rights);
    EXPECT_EQ(rights_under(rules, "/w/a/beneath/key"), 0);
    EXPECT_EQ(reason_under(rules, {Action::rename, "/w/a/d", "/w/a/b/d"}), BH_GAINS_RIGHTS);
    EXPECT_EQ(reason_under(rules, {Action::rename, "/w/a/b", "/w/a/c"}), BH_PROTECTED);
}

TEST(Exceptions, DoNotTakeTheNameOfASnapshot) {
    for (const char *path : {"/w/.snap/node_modules/.env", "/w/a/.zfs/snapshot/node_modules/.env"}) {
        EXPECT_EQ(rights_under(checkout_rules, path), 0) << path;
    }
    EXPECT_EQ(rights_under(checkout_rules, "/w/node_modules/.snap/monday/.env"), read_write_rights);
}

TEST(Exceptions, LetOnlyPlainFilesAcrossTheirEdge) {
    for (const char *inside : {"/w/node_modules", "/w/node_modules/x", "/w/.env.example", "/w/.yarn"}) {
        EXPECT_EQ(reason_under(checkout_rules, {Action::rename, "/w/api", inside}), BH_GAINS_RIGHTS) << inside;
        EXPECT_EQ(reason_under(checkout_rules, {Action::rename, inside, "/w/api"}), BH_GAINS_RIGHTS) << inside;
        EXPECT_EQ(
            reason_under(checkout_rules,
                         {.action = Action::rename, .path = "/w/f", .new_path = inside, .moves_plain_files = true}),
            BH_ALLOWED)
            << inside;
    }
    EXPECT_EQ(reason_under(checkout_rules, {.action = Action::link,
                                            .path = "/w/.git/hooks/f",
                                            .new_path = "/w/node_modules/f",
                                            .moves_plain_files = true}),
              BH_GAINS_RIGHTS);
    EXPECT_EQ(reason_under(checkout_rules, {Action::rename, "/w/node_modules/.git", "/w/a/node_modules/b"}),
              BH_ALLOWED);
    EXPECT_EQ(reason_under(checkout_rules, {Action::symlink, "/w/node_modules/.git"}), BH_ALLOWED);
    EXPECT_EQ(reason_under(checkout_rules, {Action::symlink, "/w/.yarn"}), BH_ALLOWED);
}

TEST(Exceptions, LiftOnlyTheirAuthorsPatternsInAShare) {
    const Folder data = {{"q/results/file", ""}, {"p/file", ""}};
    const Folder folder = {
        {"projects/q.yaml", fmt::format("{{name: q, roots: [{0}/q], shares: [{{path: {0}/q/results, with: [p]}}], "
                                        "filesystem_policy: {{deny: [{0}/**/.env], except: [{0}/**/owners]}}}}",
                                        data.path())},
        {"projects/p.yaml", fmt::format("{{name: p, roots: [{0}/p], filesystem_policy: "
                                        "{{deny: [{0}/**/key], except: [{0}/**/readers]}}}}",
                                        data.path())}};
    const Config config = must(load_config(folder.path()));
    const Site site = must(resolve_site(config));
    const Subject reader = make_subject(site.terms_of(config.projects.at("p")), {}, {});
    for (const auto &[path, reason] : std::map<std::string, bh_reason>{{"q/results/owners/.env", BH_ALLOWED},
                                                                       {"q/results/readers/.env", BH_DENIED},
                                                                       {"q/results/readers/key", BH_ALLOWED},
                                                                       {"q/results/owners/key", BH_DENIED},
                                                                       {"p/owners/key", BH_DENIED}}) {
        EXPECT_EQ(decide({site.owners, {}, {}}, reader, {Action::read, data / path}).reason, reason) << path;
        EXPECT_EQ(rights_with_patterns(*reader.project_rules, data / path) != 0, reason == BH_ALLOWED) << path;
    }
}

TEST(Exceptions, AreRefusedAsPlainPathsAndWhereTheyLeaveNothingOfAPattern) {
    for (const auto &[rules, cause] : std::map<std::string, std::string>{
             {"except: [/w/.env.example]", "write /w/**/.env.example"},
             {"deny: [/w/**/a], except: [/w/**/a]", "leaves nothing of deny /w/**/a"},
             {"no_execute: [/w/in/**/a], except: [/w/**/a]", "leaves nothing of no_execute /w/in/**/a"},
             {"deny: [/w/lib/x/**/a], except: [/w/**/lib]", "leaves nothing of deny /w/lib/x/**/a"},
             {"deny: [/w/**/a], except: [/w/in/**/a]", "no error"}}) {
        EXPECT_THAT(error_of(sandbox_of("filesystem_policy: {" + rules + "}")), HasSubstr(cause));
    }
}

TEST(ExceptionsProperty, TheAutomatonFindsTheOutermostMatch) {
    std::mt19937 random(30);
    const auto one_of = [&](const std::vector<std::string> &texts) { return texts[random() % texts.size()]; };
    const std::vector<std::string> globs = {"a", "b", "a*", "*b", "*a*", "?", "*", ".*"};
    const std::vector<std::string> names = {"a", "b", "ab", "ba", "c", "cc", "cc", ".snap"};
    std::set<size_t> seen;
    for (int round = 0; round < 60; round++) {
        std::vector<compile::NumberedPattern> exceptions;
        exceptions.reserve(2);
        for (int count = 0; count < 2; count++) {
            exceptions.push_back({{"/", random() % 2 == 0 ? "" : one_of(globs), one_of(globs)}, 0, 0});
        }
        const compile::Automaton automaton = must(compile_exceptions(exceptions));
        for (int trial = 0; trial < 30; trial++) {
            const std::string file =
                fmt::format("/{}/{}/{}/{}", one_of(names), one_of(names), one_of(names), one_of(names));
            const size_t expected =
                std::max(exceptions[0].pattern.excepted_names(file), exceptions[1].pattern.excepted_names(file));
            const AutomatonResult result = run_automaton(automaton, file, 4);
            ASSERT_EQ(result.excepted, expected) << "round " << round << ": " << file;
            ASSERT_EQ(result.rights, BH_RIGHTS); // so programs that know no exceptions pass over them
            seen.insert(expected);
        }
    }
    EXPECT_THAT(seen, ElementsAre(0, 1, 2, 3, 4));
}

TEST(SandboxLimits, RefuseWhatIsTooIntricateForTheAgent) {
    EXPECT_EQ(error_of(compile::check_sandbox_limits(entries_of(std::string(checkout_rules)))), "no error");
    for (const char *key : {"deny", "except"}) {
        const Entries entries = entries_of(fmt::format("{}: ['/w/**/*a{}']", key, std::string(14, '?')));
        EXPECT_THAT(error_of(compile::check_sandbox_limits(entries)), HasSubstr("in /w are too intricate"));
    }
}

} // namespace
} // namespace bulkhead::config
