#include "base/text.h"
#include "config/project_edit.h"
#include "policy/decision/patterns.h"
#include "site/site.h"
#include "tests/unit/helpers.h"

namespace bulkhead::config {
namespace {

std::string section_with(const std::string &text, std::string_view key = "deny") {
    return fmt::format("filesystem_policy: {{{}: [{}]}}", key, yaml_scalar(text));
}

std::vector<std::string> spelled_paths(const Entries &entries) {
    std::vector<std::string> paths;
    std::ranges::transform(entries, std::back_inserter(paths), [](const Entry &entry) { return spelled(entry.path); });
    return paths;
}

std::vector<std::string> paths_from(const std::string &text, std::string_view key = "deny") {
    const Variables variables = {{"CHECKOUT", "/c/{a,b}/[x]*\\?"}, {"USER", "{u,v}"}};
    return spelled_paths(must(sandbox_of(section_with(text, key), variables)).filesystem.entries);
}

bool denies(const std::string &text, const std::string &path) {
    return rights_with_patterns(compile_rules(entries_of("read_write: [/w], deny: [" + yaml_scalar(text) + "]")),
                                path) == 0;
}

Result<Project> project_with(const std::string &section) {
    return parse_project(TRY(parse_yaml("name: p\n" + section, "p.yaml")));
}

TEST(Braces, ExpandAsInAShell) {
    EXPECT_THAT(paths_from("/w/**/*.{pem,key}"), ElementsAre("/w/**/*.pem", "/w/**/*.key"));
    EXPECT_THAT(paths_from("/w/{a,b/c}/**/.env{,.{x,y},}"),
                ElementsAre("/w/a/**/.env", "/w/a/**/.env.x", "/w/a/**/.env.y", "/w/b/c/**/.env", "/w/b/c/**/.env.x",
                            "/w/b/c/**/.env.y"));
    EXPECT_THAT(paths_from("/w/{a,b}", "read_only"), ElementsAre("/w/a", "/w/b"));
    EXPECT_THAT(paths_from("/w/{a,b}", "read_write"), ElementsAre("/w/{a,b}"));
}

TEST(Braces, LeaveTheValueOfAVariableAlone) {
    EXPECT_THAT(paths_from("${CHECKOUT}/**/{k,l}"), ElementsAre("/c/{a,b}/[x]*\\?/**/k", "/c/{a,b}/[x]*\\?/**/l"));
    EXPECT_THAT(paths_from("/w/{${USER},x}"), ElementsAre("/w/{u,v}", "/w/x"));
    EXPECT_THAT(error_of(project_with(section_with("${CHECKOUT}/x"))), HasSubstr("${CHECKOUT} has no value here"));
}

TEST(Braces, HaveLimits) {
    std::string text = "/w/";
    for (int groups = 0; groups < 7; groups++) {
        text += "{a,b}";
    }
    EXPECT_EQ(paths_from(text).size(), 128);
    const std::string many = joined(std::vector(33, yaml_scalar(text)), ",");
    EXPECT_THAT(error_of(sandbox_of("filesystem_policy: {deny: [" + many + "]}")), HasSubstr("may give 4096 paths"));
    for (int groups = 0; groups < 700; groups++) {
        text += "{a,b}";
    }
    EXPECT_THAT(error_of(sandbox_of(section_with(text))), HasSubstr("more than 128 alternatives"));
}

TEST(Spellings, ThatCouldMatchNothingAreRefusedWithTheRightOne) {
    for (const auto &[text, advice] : std::vector<std::pair<std::string, std::string>>{
             {"*.pem", "write DIR/**/*.pem"},
             {"secrets/", "write DIR/**/secrets/"},
             {"**/.env", "write DIR/**/.env"},
             {"/w/*.{pem,key}", "write /w/**/*.{pem,key}"},
             {"/w/*/key", "write /w/**/key"},
             {"/w/**", "write /w"},
             {"/w/**/", "write /w"},
             {"/w/secrets/*", "write /w/secrets"},
             {"/w/secrets/**", "write /w/secrets"},
             {"/w/**/secrets/**", "write /w/**/secrets"},
             {"/w/**.pem", "write /w/**/*.pem"},
             {"/w/**/**.pem", "write /w/**/*.pem"},
             {"/w/?.key", "write /w/**/?.key"},
             {"/w/[ab].key", R"(write /w/**/[ab].key, or "/w/\\[ab\\].key")"},
             {"/w/[a-z]/key", "write /w/**/[a-z]/key"},
             {"/w/**/[id]/key", R"(write "\\[id\\]")"},
             {"!/w/**/a", "under except"},
             {"/w/**/!a", "under except"},
             {"~/.ssh", "${HOME}"},
             {"$HOME/x", "write ${HOME}"},
             {"/w/$USER", "write ${USER}"},
             {"$PWD/x", "write ${WORKDIR}"},
             {"$(pwd)/x", "${WORKDIR}"},
             {R"(/w\secrets)", "write / between names"},
             {"/w/**/*.@(pem|key)", "{a,b}"},
             {"/w/**/!(a)", "under except"},
             {"/w/a|b", "{a,b}"},
             {"/w/**/[[:digit:]]", "[0-9]"},
             {"/w/**/k[z-a]", "write a-z"},
             {"/w/**/k[éa]", "{a,b}"},
             {"/w/**/{a}", "{1,2,3}"},
             {"/w/**/k{1..3}", "{1,2,3}"},
             {"/w/**/{a,b", "with no }"},
             {"/w/a,b}", "with no {"},
             {"/w/**/*.{pem, key}", "stray space"},
             {"/w/ a/b", "write a,"},
             {"/w/**/ a", "stray space"},
             {"/w/**/*.pem *.key", "{a,b}"},
             {"/w/**/*.pem,*.key", "{a,b}"},
             {R"(/w/**/.*\.pem$)", "regular expression"},
             {"/w/**/^id", "regular expression"},
             {"/w/**/k[0-9]+", "regular expression"}}) {
        for (const char *key : {"deny", "no_execute", "except"}) {
            EXPECT_THAT(error_of(sandbox_of(section_with(text, key))), HasSubstr(advice)) << key << ": " << text;
        }
    }
    EXPECT_THAT(error_of(sandbox_of(section_with("/w/*.lock", "read_only"))), HasSubstr("write /w/**/*.lock"));
}

TEST(Spellings, OfAFlagHaveNoHomeAndNoVariables) {
    const auto in_directory = [](std::string_view path) { return normal_path(fmt::format("/w/{}", path)); };
    EXPECT_THAT(error_of(parse_entries(Kind::deny, "~/.ssh", "flag", in_directory)), HasSubstr("$HOME in a flag"));
    EXPECT_THAT(error_of(parse_entries(Kind::deny, "${HOME}/.ssh", "flag", in_directory)), HasSubstr("to the shell"));
    EXPECT_THAT(error_of(parse_entries(Kind::deny, "*.pem", "flag", in_directory)), HasSubstr("write **/*.pem"));
    EXPECT_THAT(spelled_paths(must(parse_entries(Kind::deny, "**/{a,b}", "flag", in_directory))),
                ElementsAre("/w/**/a", "/w/**/b"));
}

TEST(Spellings, ReachRealNames) {
    for (const auto &[text, path] :
         std::vector<std::pair<std::string, std::string>>{{"/w/app/[id]/secret", "/w/app/[id]/secret"},
                                                          {"/w/[[...slug]]/(shop)/**/key", "/w/[[...slug]]/(shop)/key"},
                                                          {R"(/w/\[id\].tsx)", "/w/[id].tsx"},
                                                          {R"(/w/**/\[id\]/*.key)", "/w/a/[id]/b.key"},
                                                          {R"(/w/my\ keys)", "/w/my keys"},
                                                          {"/w/my keys", "/w/my keys"},
                                                          {R"(/w/**/\{a\,b\}\*)", "/w/{a,b}*"},
                                                          {R"(/w/a\x2db)", R"(/w/a\x2db)"},
                                                          {R"(/w/a\\b)", R"(/w/a\b)"},
                                                          {"/w/$id.tsx", "/w/$id.tsx"},
                                                          {"/w/**/secrets/", "/w/a/secrets/f"},
                                                          {"/w/**/*~", "/w/f~"}}) {
        EXPECT_TRUE(denies(text, path)) << text;
        EXPECT_FALSE(denies(text, "/w/i/b.key")) << text;
    }
    EXPECT_FALSE(denies(R"(/w/**/a\*)", "/w/ab"));
}

TEST(Spellings, AreWrittenSoThatTheyReadTheSame) {
    for (const std::string path :
         {"/w/[id]/a", "/w/[id].tsx", "/w/{a,b}", R"(/w/a\b*)", "/w/$HOME/ a", "/w/a?//{x,y}*[a-c]"}) {
        EXPECT_THAT(paths_from(written_form(Kind::deny, path)), ElementsAre(spelled(path)));
    }
    EXPECT_EQ(written_form(Kind::deny, "/w/[id]//*.key"), "/w/[id]/**/*.key");
}

TEST(Spellings, ThatAProjectCouldAlwaysHaveAreFlawsAndKeepTheirMeaning) {
    for (const std::string text : {"/w/?.key", "/w/{a,b}", "/w/**/{a}", "/w/$USER", R"(/w/**/.*\.pem$)"}) {
        const Project project = must(project_with(section_with(text)));
        EXPECT_THAT(spelled_paths(project.filesystem.entries), ElementsAre(text));
        EXPECT_THAT(project.filesystem.flaws, ElementsAre(HasSubstr("taken literally")));
    }
    const Project clashing = must(project_with("filesystem_policy: {deny: ['/w/**/{a,b}'], read_only: [/w/**/a]}"));
    EXPECT_THAT(spelled_paths(clashing.filesystem.entries), ElementsAre("/w/**/a", "/w/**/{a,b}"));
    EXPECT_THAT(clashing.filesystem.flaws, ElementsAre(HasSubstr("/w/**/a is deny here")));
    EXPECT_THAT(error_of(project_with(section_with("/w/*.key"))), HasSubstr("write /w/**/*.key"));
    EXPECT_THAT(error_of(project_with(section_with("/w/**/{a}", "except"))), HasSubstr("no list of alternatives"));

    const Folder folder = {{"projects/p.yaml", "name: p\n" + section_with("/w/?.key")}};
    EXPECT_THAT(must(resolve_site(must(load_config(folder.path())))).flaws, ElementsAre(HasSubstr("p.yaml:2")));
}

TEST(Braces, AndExceptionsMoveWithARoot) {
    ConfigFiles files{"/c",
                      {{"projects/p.yaml", "name: p\nroots: [/a, /b]\nfilesystem_policy:\n"
                                           "  deny: ['/b/**/{x,y}', '/a/**/*.{pem,key}', /b/k, '/a/\\[k\\].c']\n"
                                           "  except: [/a/**/lib]\n"},
                       {"projects/q.yaml", "name: q"}}};
    ASSERT_EQ(error_of(move_root(files, "/a", "q")), "no error");
    const auto rules_in = [&](const std::string &file) {
        const Project project = must(parse_project(must(parse_yaml(files.texts.at(file), file))));
        EXPECT_THAT(project.filesystem.flaws, IsEmpty());
        return spelled_paths(project.filesystem.entries);
    };
    EXPECT_THAT(rules_in("projects/p.yaml"), ElementsAre("/b/**/x", "/b/**/y", "/b/k"));
    EXPECT_THAT(rules_in("projects/q.yaml"), ElementsAre("/a/**/*.pem", "/a/**/*.key", "/a/[k].c", "/a/**/lib"));
}

} // namespace
} // namespace bulkhead::config
