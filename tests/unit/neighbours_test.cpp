// A project's network rules as they are written, and tickets.
#include "agent/workloads/tickets.h"
#include "base/logins.h"
#include "config/files.h"
#include "config/project_file.h"
#include "plugins/slurm/configuration.h"
#include "review/common_paths.h"
#include "tests/unit/helpers.h"

namespace bulkhead::policy {
namespace {

Result<Project> project_with(const std::string &text) {
    return parse_project(TRY(parse_yaml("name: p\n" + text, "p.yaml")));
}

std::vector<std::string> allowed_by(const Project &project) {
    std::vector<std::string> texts;
    std::ranges::transform(project.network.allow.value(), std::back_inserter(texts), &AllowedAddress::text);
    return texts;
}

TEST(NetworkAllow, TakesEachSpelling) {
    EXPECT_THAT(allowed_by(must(project_with(
                    R"(network: {allow: [10.20.0.0/16, " 10.1.2.3 : 27000 ", 10.1.2.3/32, "10.0.0.0/8:443", "FD00:0::1",
                                         "[fd00::/64]:443", "[fd00::1]", "::ffff:10.0.0.1", "::/0"]})"))),
                ElementsAre("10.20.0.0/16", "10.1.2.3:27000", "10.1.2.3", "10.0.0.0/8:443", "fd00::1",
                            "[fd00::/64]:443", "fd00::1", "10.0.0.1", "::/0"));
    EXPECT_THAT(allowed_by(must(project_with("network:\r\n  allow:\r\n"))), IsEmpty());
    EXPECT_FALSE(must(project_with("")).network.allow);
}

TEST(NetworkAllow, NamesEachMistake) {
    for (const auto &[text, cause] : {std::pair{"network: {allow: [example.org]}", "knows no names"},
                                      {"network: {allow: ['10.0.0.1, 10.0.0.2']}", "is not like"},
                                      {"network: {allow: [10.1.2.3/16]}", "write 10.1.2.3 or 10.1.0.0/16"},
                                      {"network: {allow: [10.0.0.0/33]}", "is not like"},
                                      {"network: {allow: ['10.0.0.1:0']}", "not a port"},
                                      {"network:", "needs `allow`"},
                                      {"network: {alow: []}", "did you mean allow"},
                                      {"shares: [{port: 70000, with: [q]}]", "not a port"},
                                      {"shares: [{port: 80}]", "needs `with`"},
                                      {"shares: [{port: 80, path: /a, with: [q]}]", "path"}}) {
        EXPECT_THAT(error_of(project_with(text)), AllOf(HasSubstr("p.yaml:2"), HasSubstr(cause))) << text;
    }
}

TEST(NetworkAllow, AShortIpv6PrefixHoldsNoIpv4Address) {
    const Project project = must(project_with("network: {allow: ['::/0']}"));
    EXPECT_FALSE(explain_address({"p"}, project.network, {*IpAddress::parse("192.0.2.1"), 80}, false).allowed);
    EXPECT_TRUE(explain_address({"p"}, project.network, {*IpAddress::parse("2001:db8::1"), 80}, false).allowed);
}

TEST(NetworkAllow, AFollowerAddsToItsTemplatesListsAndDropsFromThem) {
    const Document followed = must(parse_yaml("discover: /d/${PROJECT}\nnetwork: {allow: [10.0.0.1, 10.0.0.2]}\n"
                                              "shares: [{port: 1, with: [q]}, {port: 2, with: [q]}]",
                                              "t.yaml"));
    const Project project = must(parse_follower(must(parse_yaml("name: p\nfollows: /d\nnetwork: {allow: [10.0.0.3]}\n"
                                                                "without: {addresses: [10.0.0.1/32], ports: [1]}",
                                                                "p.yaml")),
                                                followed));
    EXPECT_THAT(allowed_by(project), ElementsAre("10.0.0.2", "10.0.0.3"));
    EXPECT_THAT(project.network.shares, ElementsAre(testing::Field(&PortShare::port, 2)));
}

TEST(PortShares, StayWhenAPathsShareIsRemoved) {
    ConfigFiles files{.texts = {{"projects/p.yaml", "name: p\nroots: [/d]\nshares:\n  - {port: 80, with: [q]}\n"
                                                    "  - {path: /d/a, with: [q]}\n  - {port: 81, with: [q]}\n"}}};
    must(must(config::ProjectFile::open(files, "p")).remove_shares([](std::string_view) { return true; }));
    EXPECT_THAT(files.texts.at("projects/p.yaml"),
                testing::EndsWith("  - {port: 80, with: [q]}\n  - {port: 81, with: [q]}\n"));
}

TEST(CommonPaths, AreNamedWithARemedy) {
    const Config config = must(config::parse_config(
        {.texts = {
             {"projects/a.yaml",
              R"({name: a, filesystem_policy: {include: [system, mpi], read_write: [/nowhere/x, "${HOME}", "/j/${JOB_ID}"]}})"},
             {"projects/b.yaml",
              R"({name: b, filesystem_policy: {include: [system, mpi], read_write: [/nowhere, "${HOME}", "/j/${JOB_ID}"]}})"},
             {"projects/c.yaml", "{name: c, filesystem_policy: {read_only: [/nowhere], read_write: [/own]}}"}}}));
    EXPECT_THAT(review::describe_common_paths(config, must(site::resolve_site(config))),
                ElementsAre(AllOf(HasSubstr("projects a and b may each write"), HasSubstr("${HOME}/${PROJECT}")),
                            HasSubstr("projects a and b may each write /nowhere/x; make it one project's root")));
}

TEST(Tickets, CarryTheirSubmitterAndCannotBeChanged) {
    daemon::Tickets tickets;
    EXPECT_THAT(error_of(tickets.sign({})), HasSubstr("no key"));
    tickets.set_secret("one");
    const std::string ticket = must(tickets.sign({7, true, "p", "12", {{{"file:1", "/a\xff", BH_READ}}}, true}));
    const daemon::Submitter found = must(tickets.verify(ticket));
    EXPECT_EQ(std::tuple(found.user, found.keeps_project, found.project, found.job, found.sandbox.value().at(0).path),
              std::tuple(7U, true, "p", "12", "/a\xff"));
    for (size_t at = 0; at < ticket.size(); at++) {
        std::string changed = ticket;
        changed[at] ^= 1;
        EXPECT_FALSE(tickets.verify(changed) || tickets.verify(ticket.substr(0, at))) << at;
    }
    tickets.set_secret("two");
    EXPECT_THAT(error_of(tickets.verify(ticket)), HasSubstr("another key"));
}

TEST(SlurmCluster, IsReadHoweverItIsTyped) {
    const Folder folder{{"slurm.conf", "SlurmctldHost = a(10.0.0.1)\r\nslurmctldhost=b # SlurmctldHost=c\r\n"
                                       "SlurmctldPort=7000-7001\nAccountingStorageHost=db\nInclude nodes.conf\n"},
                        {"nodes.conf", "NodeName=n[1-3] Port=[7100-7101,7105] CPUs=2\n"}};
    const slurm::Cluster cluster = must(slurm::read_cluster(folder / "slurm.conf"));
    using Server = std::pair<std::string, uint16_t>;
    EXPECT_THAT(cluster.servers, ElementsAre(Server("10.0.0.1", 7000), Server("10.0.0.1", 7001), Server("b", 7000),
                                             Server("b", 7001), Server("db", 6819)));
    EXPECT_THAT(cluster.request_ports, ElementsAre(6818, 7000, 7001, 7100, 7101, 7105));
}

TEST(Logins, AreOrdinaryUsersCgroups) {
    EXPECT_TRUE(os::is_in_login_cgroup("/user.slice/user-1000.slice/session-1.scope"));
    EXPECT_TRUE(os::is_in_login_cgroup("/system.slice/cron.service/" + os::login_cgroup_name(5)));
    EXPECT_FALSE(os::is_in_login_cgroup("/user.slice/user-0.slice/session-1.scope"));
}

} // namespace
} // namespace bulkhead::policy
