#include "sandbox/checkout/git_settings.h"
#include "sandbox/spec/spec.h"
#include "tests/unit/helpers.h"

namespace bulkhead::sandbox {
namespace {

bool may_add(const SettingsFile &file, const std::string &key, const std::string &value) {
    return !forbidden_change(file, {}, {{key, value}});
}

TEST(GitSettings, AreReadAsGitReadsThem) {
    EXPECT_THAT(must(parse_git_settings("[Core] hooksPath = .ho\\\noks ; comment\r\n[remote \"A.b\"]\nmirror")),
                ElementsAre(GitSetting{"core.hookspath", ".hooks"}, GitSetting{"remote.A.b.mirror", "true"}));
    EXPECT_FALSE(parse_git_settings("[core"));
}

TEST(GitSettings, NoneThatRunsAProgramMayChange) {
    const SettingsFile made{"/w/new/.git"};
    for (const char *key :
         {"core.fsmonitor", "core.hookspath", "core.sshcommand", "core.pager", "alias.st", "include.path",
          "filter.x.clean", "diff.x.textconv", "remote.x.uploadpack", "remote.x.vcs", "credential.helper",
          "branch.merge.mergeoptions", "rebase.instructionformat", "unheard.of"}) {
        EXPECT_FALSE(may_add(made, key, "x")) << key;
        EXPECT_EQ(forbidden_change(made, {{key, "x"}}, {}), key);
        EXPECT_FALSE(forbidden_change(made, {{key, "x"}}, {{"user.name", "n"}, {key, "x"}})) << key;
    }
    for (const char *url : {"ext::sh -c x", "evil://host", "-oProxyCommand=x", "ssh://-oProxyCommand=x/y"}) {
        EXPECT_FALSE(may_add(made, "remote.origin.url", url) || may_add(made, "branch.b.remote", url)) << url;
    }
    for (const char *url : {"https://host/a.git", "git@host:a/b", "../other", "ssh://[::1]/a"}) {
        EXPECT_TRUE(may_add(made, "submodule.s.url", url)) << url;
    }
    EXPECT_FALSE(may_add(made, "submodule.s.update", "!x"));
}

TEST(GitSettings, TheUsersPushesCannotBeSentElsewhere) {
    const SettingsFile users{"/w/.git", true};
    EXPECT_TRUE(may_add(users, "branch.topic.remote", "origin"));
    EXPECT_FALSE(may_add(users, "branch.topic.remote", "host:path") ||
                 may_add(users, "remote.origin.pushurl", "https://host"));
}

TEST(GitSettings, AWorktreeLiesInTheCheckout) {
    EXPECT_TRUE(may_add({"/w/.git/modules/sub"}, "core.worktree", "../../../sub"));
    EXPECT_FALSE(may_add({"/w/.git/modules/sub"}, "core.worktree", "../../../../home") ||
                 may_add({"/w/.git/modules/sub"}, "core.worktree", "/home") ||
                 may_add({"/w/new/.git"}, "core.worktree", ".."));
}

TEST(MissingPaths, AreFilesByTheirSpelling) {
    for (const char *path : {"/h/.tool.json", "out.txt", "/h/.npmrc", "/h/.psql_history"}) {
        EXPECT_TRUE(names_a_file(path)) << path;
    }
    for (const char *path : {"/h/.my-agent", "/h/a.b/", "/h/conf.d", "build-1.2", "/h/a.b/c"}) {
        EXPECT_FALSE(names_a_file(path)) << path;
    }
}

} // namespace
} // namespace bulkhead::sandbox
