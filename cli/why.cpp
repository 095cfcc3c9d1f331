#include "base/processes.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/denial_source.h"
#include "cli/fleet_address.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "cli/sandbox_flags.h"
#include "cli/why_advice.h"
#include "cli/why_network.h"
#include "cli/workloads.h"
#include "denials/denial.h"
#include "policy/decision/inquiry.h"
#include "review/judge.h"
#include "sandbox/advice.h"
#include "sandbox/apply/environment.h"
#include "sandbox/checkout/git_guard.h"
#include "sandbox/launch.h"

#include <nlohmann/json.hpp>

#include <CLI/CLI.hpp>
#include <charconv>

namespace bulkhead::cli {
namespace {

struct WhyOptions {
    Folders folders;
    sandbox::Options sandbox;
    FleetAddress fleet;
    std::string access, path, denial, program, request;
    int64_t pid = 0;
    bool json = false;
};

struct Answer {
    policy::Explanation verdict;
    std::vector<std::string> layers, gaps; // of the sandbox that `run` would start
    bool would_start = true;
    const char *subject = "path";
};

Refused refusal_of(const WhyOptions &options, const policy::Inquiry &inquiry) {
    const bool makes_name = inquiry.access == "write" && !inquiry.exists;
    Refused refused{inquiry.access,
                    makes_name ? inquiry.path.substr(0, std::max<size_t>(site::resolve(inquiry.path).reached, 1))
                               : inquiry.path};
    if (!options.sandbox.user.empty()) {
        refused.user = os::find_user(options.sandbox.user).value_or(os::User()).credentials.uid;
    } else if (options.pid != 0) {
        refused.user = os::user_of_process(static_cast<pid_t>(options.pid));
    } else if (geteuid() != 0) {
        refused.user = geteuid();
    }
    return refused;
}

// A container's rules hold for its own mounts, so only the kernel knows them. The kernel checks files, not names,
// so for a missing file it is asked about the nearest directory.
Result<policy::Explanation> about_container(const WhyOptions &options, const std::string &cgroup,
                                            const policy::Inquiry &inquiry) {
    const std::map<std::string_view, unsigned> needs = {
        {"read", BH_READ}, {"write", BH_WRITE}, {"execute", BH_READ | BH_EXECUTE}, {"connect", BH_CONNECT}};
    const os::Fd file = TRY(os::open_nearest(inquiry.path, fmt::format("/proc/{}/root", options.pid))).first;
    api::Verdicts verdicts = TRY(ask(api::VerdictsRequest{cgroup, {{file.get(), needs.at(inquiry.access)}}}));
    if (verdicts.files.empty()) {
        return fail("process {} has ended", options.pid);
    }
    policy::Explanation &verdict = verdicts.files.front();
    verdict.path = inquiry.path;
    verdict.remedy = remedy_for(verdict, inquiry.access, inquiry.path);
    return verdict;
}

// Empty for a process of no pod.
std::string cgroup_in_pod(pid_t pid, const std::string &project) {
    for (const Workload &workload : find_workloads({project}).value_or(FoundWorkloads()).workloads) {
        const auto process = std::ranges::find(workload.processes, pid, &Process::pid);
        if (!workload.info.pod.empty() && process != workload.processes.end()) {
            return process->cgroup;
        }
    }
    return "";
}

Result<policy::Explanation> about_process(const WhyOptions &options) {
    const auto pid = static_cast<pid_t>(options.pid);
    const site::OnDisk on_disk = site::beneath_root(fmt::format("/proc/{}/root", pid));
    api::WhyRequest request{.inquiry = site::inquire(options.access, options.path, on_disk, pid),
                            .project = options.sandbox.project,
                            .pid = pid};
    if (sandbox::narrows_project(options.sandbox)) {
        sandbox::Options flags = with_config_folder(options.sandbox, options.folders);
        flags.is_preview = true;
        request.sandboxes.push_back(TRY(sandbox::nested_rules(flags, on_disk)));
    }
    auto answer = ask(request);
    if (answer) {
        answer->remedy = project_advice(*answer, refusal_of(options, request.inquiry));
    }
    const std::string cgroup = answer || !request.sandboxes.empty() ? "" : cgroup_in_pod(pid, request.project);
    return cgroup.empty() ? answer : about_container(options, cgroup, request.inquiry);
}

// Where a layer is missing, the others let some refused calls through.
bool passes_through_gap(const sandbox::Plan &plan, const policy::Inquiry &inquiry, const policy::Explanation &verdict) {
    const sandbox::Layers &layers = plan.host.layers;
    if (layers.bpf || verdict.allowed || !verdict.enforced || inquiry.access == "connect") {
        return false;
    }
    if (plan.landlock.empty()) {
        return !layers.mounts || (verdict.reason == "undeclared" && inquiry.access != "write");
    }
    const unsigned right =
        inquiry.access == "write" ? BH_WRITE : BH_READ | (inquiry.access == "execute" ? BH_EXECUTE : 0);
    return !layers.mounts && !plan.supervision.has_files() &&
           std::ranges::all_of(plan.landlock, [&](const auto &rules) {
               return (right & ~(rights_above(rules, inquiry.path) | policy::rights_at(rules, inquiry.path))) == 0;
           });
}

Result<policy::Explanation> verdict_of(const WhyOptions &options, const sandbox::Plan &plan,
                                       const policy::Inquiry &inquiry) {
    const policy::Confinement &sandbox = plan.confinement;
    if (plan.host.layers.bpf) { // what is in force may not be what the folder says
        return ask(
            api::WhyRequest{inquiry, plan.host.project.name, sandbox.sandboxes, sandbox.mounts, 0, plan.spec.personal});
    }
    const std::string &name = options.sandbox.project;
    const Offline offline = TRY(Offline::load(options.folders, name.empty()));
    policy::RuleSet grants;
    if (!plan.spec.personal.empty() && !name.empty()) {
        grants = site::grants_beside(offline.site, *TRY(offline.config.find(name)), plan.spec.personal);
    }
    policy::Explanation verdict = TRY(offline.explain(name, {grants, sandbox.mounts, sandbox.sandboxes}, inquiry));
    if (!is_operator(options.folders.config())) {
        verdict.hide_owner();
    }
    if (passes_through_gap(plan, inquiry, verdict)) {
        return policy::Explanation{
            verdict.project, verdict.path, true, true, "", "", {"none holds, for the gaps below"}};
    }
    if (verdict.allowed && inquiry.access == "write" && plan.guards_git_at(inquiry.path)) {
        if (const policy::Verdict guarded = sandbox::GitGuard(*plan.spec.git).check(inquiry.question());
            guarded.refuses()) {
            return policy::Explanation{
                verdict.project, verdict.path,  false, true, std::string(policy::reason_name(guarded.reason)), "",
                guarded.rules,   guarded.remedy};
        }
    }
    return verdict;
}

Result<std::pair<sandbox::Plan, policy::Inquiry>> plan_and_inquiry(const WhyOptions &options,
                                                                   const sandbox::Options &flags) {
    sandbox::Plan plan =
        TRY(sandbox::preview(with_config_folder(flags, options.folders), agent_follows(options.folders.config())));
    const auto on_disk = [&](const std::string &path) { return plan.confinement.mounts.on_node(path); };
    policy::Inquiry inquiry = site::inquire(options.access, options.path, on_disk, getpid());
    inquiry.exists |= plan.host.to_make.contains(inquiry.path);
    return std::pair(std::move(plan), std::move(inquiry));
}

// The narrowest flag, if the sandbox with that flag would allow the access.
std::string advice_for(const WhyOptions &options, const policy::Inquiry &inquiry, const policy::Explanation &verdict) {
    if (verdict.remedy.find(policy::sandbox_file) == std::string::npos) {
        return project_advice(verdict, refusal_of(options, inquiry));
    }
    const auto grant = sandbox::narrowest_grant(inquiry);
    if (!grant) {
        return grant.error().message;
    }
    const bool is_ruled = verdict.reason == "denied" || verdict.reason == "no_execute";
    const std::string removal = is_ruled ? verdict.remedy.substr(0, verdict.remedy.rfind(", or add --")) : "";
    const auto widened = plan_and_inquiry(options, grant->added_to(options.sandbox));
    const auto then = widened ? verdict_of(options, widened->first, widened->second) : Failure(widened.error());
    if (then && then->allowed) {
        return is_ruled ? fmt::format("{}, or {}", removal, grant->advice()) : grant->advice();
    }
    if (then && then->remedy.find(policy::sandbox_file) == std::string::npos) { // the project lacks it too
        return fmt::format("{}, and {}", grant->advice(), project_advice(*then, refusal_of(options, inquiry)));
    }
    return is_ruled || verdict.rules.empty() ? removal : "change the rule at " + verdict.rules.front();
}

void add_gaps(const sandbox::Plan &plan, Answer &answer) {
    for (const sandbox::Gap &gap : plan.gaps) {
        if (gap.opens_files()) {
            answer.gaps.push_back(gap.text());
        }
    }
    answer.would_start = refuse_gaps(plan.gaps, plan.spec.policy).has_value();
}

Result<Answer> about_host(const WhyOptions &options) {
    const policy::Destination destination = TRY(policy::Destination::parse(options.path, 0));
    const auto ask_agent = [&](const std::string &project) {
        return explain_addresses(destination, [&](const SocketAddress &to) {
            return ask(api::WhyConnectRequest{to.ip.text(), to.port, project, static_cast<pid_t>(options.pid)});
        });
    };
    if (options.pid != 0) {
        return Answer{TRY(ask_agent(""))};
    }
    const sandbox::Plan plan = TRY(sandbox::preview(with_config_folder(options.sandbox, options.folders),
                                                    agent_follows(options.folders.config())));
    Answer found{TRY(explain_connection(plan, {options.path, options.program, options.request})), plan.layer_names()};
    add_gaps(plan, found);
    const std::string &project = plan.host.project.name;
    // A name is looked up only where a rule could depend on its address.
    const bool may_be_listener =
        plan.host.layers.bpf && (destination.host == "localhost" || IpAddress::parse(destination.host));
    if (!found.verdict.allowed || (!may_be_listener && !plan.host.project.limits_addresses)) {
        return found;
    }
    const auto by_project = plan.host.layers.bpf ? ask_agent(project)
                                                 : explain_by_folder(TRY(config::load_config(options.folders.config())),
                                                                     project, destination);
    if (!by_project) {
        return Failure(by_project.error());
    }
    if (!by_project->allowed || !plan.host.layers.network) {
        found.verdict = *by_project;
    }
    return found;
}

// The value is never shown.
Result<Answer> about_variable(const WhyOptions &options) {
    if (options.pid != 0) {
        return fail("a running process has its variables already; leave out --pid");
    }
    const sandbox::Plan plan = TRY(sandbox::preview(with_config_folder(options.sandbox, options.folders),
                                                    agent_follows(options.folders.config())));
    const std::string name(trimmed(options.path));
    const policy::VariableVerdict verdict = decide_variable(plan.spec.policy.environment, name);
    policy::Explanation explanation{.path = name, .rules = {verdict.rule}};
    const auto &credentials = plan.spec.policy.network.credentials;
    if (verdict.fate == policy::VariableFate::set) {
        explanation.rules = {verdict.rule + ": it is set"};
    } else if (const auto found = std::ranges::find(credentials, name, &policy::Credential::variable);
               found != credentials.end()) {
        explanation.rules = {fmt::format("{}: it holds a placeholder, and only {} gets the value", found->origin,
                                         joined(found->hosts, ", "))};
    } else if (const auto own = sandbox::directory_variables(plan); own.contains(name)) {
        explanation.rules = {"the sandbox has a directory of its own for it"};
    } else if (verdict.fate == policy::VariableFate::dropped && plan.spec.settings.variables.contains(name)) {
        explanation.rules = {"preset developer: a package manager's setting, without its token"};
    } else if (verdict.fate == policy::VariableFate::dropped) {
        explanation.allowed = false;
        explanation.reason = "unlisted_variable";
        explanation.remedy = name == "SSH_AUTH_SOCK" ? "add --ssh-agent"
                                                     : fmt::format("add --env {}, or list it under {}", quote(name),
                                                                   policy::is_secret_name(name)
                                                                       ? "credentials, which keeps its value outside"
                                                                       : "environment.keep");
    }
    Answer found{std::move(explanation), plan.layer_names()};
    found.subject = "variable";
    return found;
}

Result<Answer> answer(const WhyOptions &options) {
    if (options.path.empty()) {
        return fail("why needs read, write, execute or connect, and then a path; env and a name; or --denial");
    }
    if (options.access == "env") {
        return about_variable(options);
    }
    if (options.access == "connect" && names_host(options.path)) {
        return about_host(options);
    }
    if (options.pid != 0) {
        return Answer{TRY(about_process(options))};
    }
    const auto [plan, inquiry] = TRY(plan_and_inquiry(options, options.sandbox));
    Answer found{TRY(verdict_of(options, plan, inquiry)), plan.layer_names()};
    found.verdict.remedy = advice_for(options, inquiry, found.verdict);
    add_gaps(plan, found);
    return found;
}

// ID, or NODE:ID.
Result<denials::Filter> filter_for(const WhyOptions &options) {
    const std::string_view text = trimmed(options.denial);
    const size_t colon = text.rfind(':');
    denials::Filter filter{.node = std::string(text.substr(0, colon == std::string_view::npos ? 0 : colon))};
    const auto parsed = std::from_chars(text.begin() + (colon + 1), text.end(), filter.id);
    if (parsed.ec != std::errc() || parsed.ptr != text.end() || filter.id <= 0 ||
        (options.fleet.given && filter.node.empty())) {
        return fail("--denial takes an id like 1234, or for the fleet one like node17:1234, and not {}", quote(text));
    }
    return filter;
}

// Ids repeat on a node whose store was recreated. The latest denial with that id wins.
Result<denials::Denial> find_denial(const WhyOptions &options, const denials::Filter &filter) {
    std::optional<denials::Denial> found;
    const auto keep = [&](denials::Denial denial) { found = std::move(denial); };
    const bool asks_fleet = !filter.node.empty() && options.fleet.is_known();
    if (asks_fleet) {
        TRY(TRY(options.fleet.open())->read(filter, keep));
    } else {
        TRY(stored_denials(options.folders, filter, filter.id - 1, keep));
    }
    return found ? Result<denials::Denial>(*found)
                 : fail("there is no denial {} {} that you may read", quote(options.denial),
                        asks_fleet ? "in the fleet" : "on this node");
}

policy::Explanation explanation_of(const denials::Denial &denial) {
    policy::Explanation verdict{denial.project,
                                denial.path,
                                false,
                                denial.enforced,
                                denial.reason,
                                denial.owner_project,
                                denial.rule.empty() ? std::vector<std::string>() : std::vector{denial.rule}};
    const std::string path = review::path_to_grant(denial);
    verdict.remedy = remedy_for(verdict, denial.access, path);
    verdict.remedy = project_advice(verdict, {denial.access, path, denial.uid, denial.job, !denial.pod.empty()});
    if (const std::string own = policy::neighbour_remedy(denial.operation, denial.path, denial.project);
        !own.empty() && denial.reason == "cross_project") {
        verdict.remedy = own;
    }
    verdict.node_path = denial.node_path;
    return verdict;
}

int print(const Answer &answer, const denials::Denial *denial, bool json) {
    const policy::Explanation &explanation = answer.verdict;
    if (json) {
        print_json({{"allowed", explanation.allowed},
                    {"enforced", explanation.enforced},
                    {"reason", or_null(explanation.reason)},
                    {"project", or_null(explanation.project)},
                    {"owner_project", or_null(explanation.owner_project)},
                    {"path", or_null(explanation.path)},
                    {"node_path", or_null(explanation.node_path)},
                    {"rules", explanation.rules},
                    {"remedy", or_null(explanation.remedy)},
                    {"layers", answer.layers},
                    {"gaps", answer.gaps},
                    {"denial", denial != nullptr ? Json::parse(denials::json_line(*denial)) : Json()}});
    } else {
        const bool is_network = names_host(explanation.path.substr(0, explanation.path.find('/')));
        const char *why_let_through =
            is_network && std::ranges::count(policy::network_reason_names(), explanation.reason) != 0
                ? ", but let through by enforcement: audit"
                : ", but let through in this project's mode";
        Rows rows = {{"verdict", explanation.allowed ? "allowed"
                                                     : fmt::format("denied: {}{}", explanation.reason,
                                                                   explanation.enforced ? "" : why_let_through)}};
        if (denial != nullptr) {
            rows.push_back(
                {"what", fmt::format("{} by {} (pid {}, user {}) at {}, count {}", denial->operation,
                                     quote(denial->exe.empty() ? denial->comm : denial->exe), denial->pid,
                                     user_name(denial->uid), denials::format_local_time(denial->time), denial->count)});
        }
        for (const auto &[label, text] : {std::pair{is_network ? "host" : answer.subject, explanation.path},
                                          {"on the node", explanation.node_path},
                                          {"project", explanation.project},
                                          {"owner", explanation.owner_project}}) {
            if (!text.empty()) {
                rows.push_back({label, quote(text)});
            }
        }
        for (const std::string &rule : explanation.rules) {
            rows.push_back({"rule", rule});
        }
        if (!explanation.remedy.empty()) {
            rows.push_back({"to allow", explanation.remedy});
        }
        for (const std::string &gap : answer.gaps) {
            rows.push_back({"gap", gap});
        }
        if (!answer.would_start) {
            rows.push_back({"run", "would not start; `bulkhead check` names each gap"});
        }
        print_table(rows);
    }
    return explanation.allowed ? success : failure;
}

int why(const WhyOptions &options) {
    if (!options.denial.empty()) {
        const auto filter = filter_for(options);
        if (!filter) {
            return report(filter.error(), bad_input);
        }
        const auto denial = find_denial(options, *filter);
        return denial ? print({explanation_of(*denial)}, &*denial, options.json) : report(denial.error(), bad_input);
    }
    const auto explanation = answer(options);
    return explanation ? print(*explanation, nullptr, options.json) : report(explanation.error(), bad_input);
}

} // namespace

void add_why(Command &program) {
    auto [command, options] = program.add(
        "why", why, "Explain a verdict: why [OPTIONS] read|write|execute|connect PATH, connect HOST:PORT, or env NAME");
    command.json(options.json);
    options.folders.add_config_option(command);
    options.folders.add_state_option(command);
    Option denial = command.text("--denial", options.denial, "[NODE:]ID", "Explain a stored denial instead");
    options.fleet.add_option(command)->needs(denial);
    std::vector<Option> others = add_sandbox_flags(command, options.sandbox);
    others.push_back(
        command.number("--pid", options.pid, "N", "For this running process")->check(CLI::Range(1, INT32_MAX)));
    others.push_back(command.text("access", options.access, "TEXT", "")
                         ->check(one_of({"read", "write", "execute", "connect", "env"})));
    others.push_back(
        command.text("--program", options.program, "PATH", "Which connects to the host [any that a rule names]"));
    others.push_back(command.text("--request", options.request, "TEXT", "What it then sends, like 'GET /index.html'"));
    for (Option other : others) {
        denial->excludes(other);
    }
    command.text("path", options.path, "PATH", "As the workload sees it");
}

} // namespace bulkhead::cli
