#include "tests/unit/fake_node.h"

namespace bulkhead::daemon {
namespace {

using namespace api;

struct Requests : FakeNode {
    Requester bound_process(uid_t uid) {
        const Requester requester = process_in("/bound", uid);
        must(agent->manual.bind("/bound", must(agent->projects.id_of("p"))));
        return again(requester);
    }

    std::string project(const Requester &requester, const std::string &name) {
        const auto found = project_for(requester, name, agent->registry, agent->configuration);
        return found && *found != nullptr ? (*found)->name : error_of(found);
    }

    Result<> permission(const Requester &requester, const Request &request, const policy::Settings &settings = {}) {
        return check_permission(requester, request, settings, kernel.cgroups, agent->configuration.names());
    }

    static FdRule rule(const std::string &path) {
        return {.beneath = split(path, '/'), .rights = policy::read_write_rights, .origin = "f:1", .path = path};
    }
};

TEST_F(Requests, AreOpenOnlyToThoseWhoMayMakeThem) {
    const std::array requesters = {process_in("/free"), process_in("/free", 1000), bound_process(0),
                                   bound_process(1000)};
    const std::vector<std::pair<Request, std::string>> table = {
        // root, a user, and each of them confined
        {ProjectRequest(), "++++"},       {ConfineRequest(), "++++"},
        {NoteRequest(), "++++"},          {DenialsRequest(), "++++"},
        {AuthorizeRequest(), "++++"},     {StatusRequest(), "++--"},
        {CallerRequest(), "+---"},        {ServedRequest(), "+---"},
        {ReloadRequest(), "++--"},        {WhyRequest(), "++--"},
        {ReloadRequest{true}, "+---"},    {WhyRequest{.pid = 1}, "+---"},
        {BindRequest(), "+---"},          {UnbindRequest(), "+---"},
        {FilesRequest(), "+---"},         {ValidateRequest(), "+---"},
        {FlushAccessesRequest(), "+---"}, {PodsRequest(), "+---"},
        {DetachRequest(), "+---"},        {JobRequest(), "+---"},
        {WorkloadsRequest(), "++--"},     {VerdictsRequest(), "++--"},
        {FreezeRequest(), "++--"},        {RefusalsRequest(), "++++"},
        {LauncherRequest(), "++++"},      {TicketRequest(), "++++"},
        {WhyConnectRequest(), "++--"},    {WhyConnectRequest{.pid = 1}, "+---"}};
    std::set<size_t> types;
    for (const auto &[request, expected] : table) {
        std::string permitted;
        for (const Requester &requester : requesters) {
            permitted += permission(requester, request) ? '+' : '-';
        }
        EXPECT_EQ(permitted, expected) << encode(request);
        types.insert(request.index());
    }
    EXPECT_EQ(types.size(), std::variant_size_v<Request>);
}

TEST_F(Requests, ForAWorkloadsRulesAreOpenOnlyToAGateway) {
    const policy::Settings settings{.backend_users = {"1000"}};
    const auto error = [&](const Requester &requester) {
        return error_of(permission(requester, CallerRequest(), settings));
    };
    EXPECT_TRUE(permission(process_in("/free", 1000), CallerRequest(), settings));
    EXPECT_TRUE(permission(process_in("/system.slice/bulkhead-gateway.service", 2000), CallerRequest(), settings));
    EXPECT_THAT(error(process_in("/free", 2000)), HasSubstr("backends: {users: [2000]}"));
    EXPECT_THAT(error(process_in("/user.slice/system.slice/bulkhead-gateway.service", 2000)), HasSubstr("backends"));
    EXPECT_THAT(error(bound_process(1000)), HasSubstr("confined"));
}

TEST_F(Requests, NameOnlyAProjectThatTheRequesterMayJoin) {
    EXPECT_EQ(project(process_in("/free", 1000), "p"), "p");
    EXPECT_THAT(project(process_in("/free", 1000), "q"), HasSubstr("not among the members"));
    EXPECT_EQ(project(process_in("/free"), "q"), "q");
    EXPECT_EQ(project(bound_process(2000), ""), "p");
    EXPECT_THAT(project(bound_process(0), "q"), HasSubstr("cannot change project"));
}

TEST_F(Requests, GiveNoSandboxARuleInAnotherProjectsRoot) {
    const Requester requester = process_in("/free", 1000);
    const auto refused = agent->sandbox_service.confine(requester, must(agent->projects.find("p")),
                                                        {.has_rules = true, .rules = {rule("/d/q/x")}});
    EXPECT_THAT(error_of(refused), HasSubstr("a root of project q"));
    EXPECT_FALSE(again(requester).peer.is_confined());
}

TEST_F(Requests, OfANestedSandboxCannotChangeWhatIsKnownOfItsMounts) {
    Requester requester = process_in("/free", 1000);
    const policy::Project *p = must(agent->projects.find("p"));
    must(agent->sandbox_service.confine(requester, p, {.mounts = {{{"/d/p", "/d"}}}}));
    must(agent->sandbox_service.confine(again(requester), p,
                                        {.has_rules = true, .rules = {rule("/d/x")}, .mounts = {{{"/d/q", "/d"}}}}));
    restart();
    requester = again(requester);
    EXPECT_EQ(
        must(agent->policy_queries.describe_caller({}, {.cgroup = requester.peer.cgroup})).mounts.views.at(0).source,
        "/d/p");
    EXPECT_TRUE(must(agent->policy_queries.authorize(requester, {"write", "/d/x/f"})).allowed);
    EXPECT_EQ(must(agent->policy_queries.authorize(requester, {"write", "/d/y"})).reason, "undeclared");
}

TEST_F(Requests, TellAWorkloadNothingOfTheOwner) {
    const policy::Explanation answer = must(agent->policy_queries.authorize(bound_process(1000), {"read", "/d/q/f"}));
    EXPECT_EQ(answer.reason, "cross_project");
    EXPECT_EQ(answer.owner_project, "");
    EXPECT_THAT(answer.rules, IsEmpty());
}

TEST_F(Requests, WithAMountAtAPathThatIsNotPlainAreRefused) {
    for (const char *path : {"relative", "/", "/a/../b", "/a/"}) {
        EXPECT_THAT(error_of(decode_request(
                        encode(Request(WhyRequest{.inquiry = {"read", "/a"}, .mounts = {.kept = {path}}})))),
                    HasSubstr("not plain"))
            << path;
    }
}

TEST_F(Requests, WithAUsersRuleThatIsNoPlainGrantAreRefused) {
    const auto decoded = [](const policy::Entry &rule) {
        return decode_request(encode(Request(WhyRequest{.inquiry = {"read", "/a"}, .personal = {rule}})));
    };
    EXPECT_TRUE(decoded({policy::Kind::read_write, "/a"}));
    for (const policy::Entry &rule : policy::Entries{
             {policy::Kind::read_only, "relative"}, {policy::Kind::read_only, "/a//b"}, {policy::Kind::share, "/a"}}) {
        EXPECT_THAT(error_of(decoded(rule)), HasSubstr("not plain")) << rule.path;
    }
}

} // namespace
} // namespace bulkhead::daemon
