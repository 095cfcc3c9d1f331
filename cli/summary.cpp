#include "cli/summary.h"

#include "base/text.h"
#include "cli/denial_source.h"
#include "cli/output.h"
#include "sandbox/advice.h"
#include "sandbox/developer/developer.h"
#include "sandbox/developer/ignored.h"

#include <algorithm>

namespace bulkhead::cli {
namespace {

constexpr size_t max_summary_lines = 5;
constexpr size_t max_shown_size = 200; // of a name that the workload chose

std::string shown(const std::string &name) {
    return quote(name.size() > max_shown_size ? name.substr(0, max_shown_size) + "..." : name);
}

std::string advice_on_network(const denials::Denial &denial) {
    const std::string server = denial.path.substr(0, denial.path.find('/'));
    if (denial.reason == "forbidden_request" ||
        policy::network_remedy(denial.reason, denial.path, denial.rule).starts_with("add --allow-host")) {
        return server.ends_with(":22")
                   ? "for a remote of the checkout, add --ssh-agent"
                   : "add --allow-host " + quote(server.substr(0, server.size() - (server.ends_with(":443") ? 4 : 0)));
    }
    return policy::network_remedy(denial.reason, denial.path, denial.rule);
}

std::string advice_on_file(const sandbox::Plan &plan, const denials::Denial &denial) {
    if (is_within(denial.path, plan.spec.home + "/.ssh") && denial.access == "read" && !plan.spec.options.ssh_agent) {
        return "to sign or push, add --ssh-agent";
    }
    if (denial.reason != "undeclared" && denial.reason != "denied" && denial.reason != "read_only" &&
        denial.access != "connect") {
        return policy::remedy(denial.reason, denial.access, denial.path, denial.rule, policy::sandbox_file);
    }
    if (denial.rule.starts_with(std::string(sandbox::developer_origin) + ':')) { // the guard of git's files
        return "do it outside the sandbox";
    }
    auto grant = sandbox::narrowest_grant({denial.access, denial.path});
    if (!grant) {
        return grant.error().message.substr(0, grant.error().message.find(':'));
    }
    if (denial.operation == "mkdir") { // the slash has --rw make a directory
        *grant = {grant->flag, grant->path + (grant->path.ends_with('/') ? "" : "/")};
    }
    return grant->advice() +
           (denial.rule.starts_with(sandbox::runs_outside_origin) ? ", but programs outside run it" : "");
}

// Many programs look for their settings in each directory up to /, and go on without.
bool lists_directory_above(const sandbox::Plan &plan, const denials::Denial &denial) {
    return denial.reason == "undeclared" && denial.access == "read" &&
           any_within(plan.confinement.sandboxes.back(), denial.path,
                      [](const policy::Rule &rule) { return rule.rights != 0; });
}

void add_more(std::vector<std::string> &lines, size_t all, std::string_view hint) {
    if (all > max_summary_lines) {
        lines.push_back(fmt::format("  and {} more{}", all - max_summary_lines, hint));
    }
}

void print_refusals(const Folders &folders, const sandbox::Ending &ending) {
    std::map<std::pair<std::string, std::string>, denials::Denial> folded;
    const auto fold = [&](denials::Denial denial) {
        if (denial.enforced && !lists_directory_above(ending.plan, denial)) {
            const int64_t count = std::exchange(denial.count, 0);
            folded.try_emplace({denial.access, denial.path}, denial).first->second.count += count;
        }
    };
    if (const auto record = ending.record.read()) {
        static_cast<void>(denials_of_sandbox(folders, *record, {}, fold)); // the agent may have stopped
    }
    std::vector<denials::Denial> denials;
    std::ranges::transform(folded, std::back_inserter(denials), [](auto &each) { return std::move(each.second); });
    std::ranges::stable_sort(denials, std::greater(), &denials::Denial::count);
    std::vector<std::string> lines = {"refused, most frequent first:"};
    for (const denials::Denial &denial : std::span(denials).first(std::min(denials.size(), max_summary_lines))) {
        lines.push_back(
            fmt::format("  {}x {} {}: {}", denial.count, quote(denial.access), shown(denial.path),
                        denial.layer == "relay" ? advice_on_network(denial) : advice_on_file(ending.plan, denial)));
    }
    add_more(lines, denials.size(), "; `bulkhead denials --last` has them all");
    if (!denials.empty()) {
        notice(joined(lines, "\n"));
    }
}

void print_ignored_changes(const sandbox::Ending &ending) {
    const std::optional<sandbox::GitRules> &git = ending.plan.spec.git;
    if (!git || git->checkout.top.empty() || git->tree.empty()) {
        return;
    }
    const std::vector<sandbox::IgnoredChanges> changes = ignored_changes(git->checkout, ending.start);
    std::vector<std::string> lines = {"changed files that can run, and that `git status` does not show:"};
    for (const sandbox::IgnoredChanges &each : std::span(changes).first(std::min(changes.size(), max_summary_lines))) {
        std::vector<std::string> names;
        std::ranges::transform(each.files, std::back_inserter(names), shown);
        lines.push_back(fmt::format("  {}{}", joined(names, ", "),
                                    each.count > names.size()
                                        ? fmt::format(" and {} more in {}", each.count - names.size(), shown(each.tree))
                                        : ""));
    }
    add_more(lines, changes.size(), " places; `git status --ignored` lists the candidates");
    if (!changes.empty()) {
        notice(joined(lines, "\n"));
    }
}

} // namespace

void print_summary(const Folders &folders, const sandbox::Ending &ending) {
    print_refusals(folders, ending);
    print_ignored_changes(ending);
}

} // namespace bulkhead::cli
