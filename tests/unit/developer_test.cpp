#include "policy/format/profiles.h"
#include "policy/format/sandbox_policy.h"
#include "sandbox/developer/secrets.h"

#include <gmock/gmock.h>

#include <random>

namespace bulkhead::sandbox {
namespace {

Result<policy::SandboxPolicy> sandbox_policy_in(std::string_view text) {
    return parse_sandbox_policy(TRY(policy::parse_yaml(std::string(text), "file")), policy::unexpanded_variables());
}

TEST(Secrets, AUrlLosesOnlyItsSecret) {
    for (const auto &[given, left] : std::map<std::string, std::string>{
             {"https://token@a.test/r", "https://a.test/r"},
             {"x HTTP://me:p@ss@a.test:80 sparse+https://b:c@[::1]/", "x HTTP://a.test:80 sparse+https://[::1]/"},
             {"https://me:un/escaped@a.test/", "https://a.test/"},
             {"https://a:b@one.test,https://c:d@two.test", "https://one.test,https://two.test"},
             {"ssh://me:password@a.test", "ssh://a.test"},
             {"ssh://git@a.test git@a.test:r", "ssh://git@a.test git@a.test:r"},
             {"https://a.test/@scope/name file:///a@b ://", "https://a.test/@scope/name file:///a@b ://"}}) {
        EXPECT_EQ(without_userinfo(given), left);
    }
}

TEST(Secrets, ARepositorysSettingsLoseTheirsAndGetThemBack) {
    const std::string original =
        "[user]\r\n\tsigningKey = k\r\n[http] extraHeader = SECRET \\\n SECRET\n"
        "[credential]\n\thelper = \"!echo password=SECRET\"\n# token = SECRET\n"
        "[remote \"a\"]\n\turl = https://h.test/r\n[remote \"b\"]\n\turl = https://SECRET@h.test/r\n";
    const std::string seen = without_secrets(original);
    EXPECT_THAT(seen, testing::AllOf(testing::Not(testing::HasSubstr("SECRET")), testing::HasSubstr("signingKey = k")));
    EXPECT_EQ(with_secrets_of(original, seen + "[pull]\n"), original + "[pull]\n");
    EXPECT_EQ(with_secrets_of("token = SECRET", "name = \\\r\n# bulkhead hides line 1"),
              "name = \\\r\n# bulkhead hides line 1");
}

TEST(Secrets, AnyTextIsRestoredWhole) {
    const std::vector<std::string> pieces = {"\n", "\n", " = ", "token", "https://", "a:b@", "h.test", "/", "[",
                                             "]",  "#",  "\"",  "@",     ": ",       "\r",   "://",    "="};
    std::mt19937 random(33); // NOLINT(cert-msc32-c,cert-msc51-cpp)
    for (int round = 0; round < 500; round++) {
        std::string text;
        for (size_t count = random() % 24; count > 0; count--) {
            text += pieces[random() % pieces.size()];
        }
        ASSERT_EQ(with_secrets_of(text, without_secrets(text)), text);
    }
}

TEST(Environment, OnlyHarmlessKeptAndSetVariablesPass) {
    using policy::VariableFate;
    const auto parsed = sandbox_policy_in("environment: {keep: [MY_*], set: {MY_B: '', CI: 1}}");
    ASSERT_TRUE(parsed);
    for (const auto &[name, fate] : std::map<std::string, VariableFate>{{"PATH", VariableFate::harmless},
                                                                        {"GIT_AUTHOR_NAME", VariableFate::harmless},
                                                                        {"MY_TOKEN", VariableFate::kept},
                                                                        {"MY_B", VariableFate::set},
                                                                        {"XDG_SECRET_HOME", VariableFate::dropped},
                                                                        {"SSH_AUTH_SOCK", VariableFate::dropped},
                                                                        {"DATABASE_URL", VariableFate::dropped}}) {
        EXPECT_EQ(decide_variable(parsed->environment, name).fate, fate) << name;
    }
    EXPECT_EQ(policy::decide_variable({}, "DATABASE_URL").fate, VariableFate::kept);
    for (const char *bad :
         {"environment: {keep: [A=b]}", "environment: {keep: ['A, B']}", "environment: {set: {A*: b}}",
          "environment: {set: {A: }}", "home: {files: {../a: b}}", "home: {files: {~/a: b}}"}) {
        EXPECT_FALSE(sandbox_policy_in(bad)) << bad;
    }
}

TEST(Profiles, EachShippedOneIsValidAndAddsToGeneric) {
    EXPECT_EQ(policy::shipped_profiles().size(), 5);
    for (const auto &[name, text] : policy::shipped_profiles()) {
        auto whole = sandbox_policy_in(policy::shipped_profiles().at("generic"));
        const auto own = sandbox_policy_in(text);
        ASSERT_TRUE(whole && own) << name;
        whole->add(*own);
        EXPECT_TRUE(whole->warnings.empty() && whole->has_pid_namespace &&
                    policy::check_entries(whole->filesystem.entries));
        for (const policy::Credential &credential : whole->network.credentials) {
            EXPECT_TRUE(whole->network.lists_host(credential.hosts.front())) << credential.variable;
        }
    }
}

} // namespace
} // namespace bulkhead::sandbox
