#include "review/learning.h"

#include "base/text.h"
#include "policy/decision/network.h"
#include "sandbox/learn/merge.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::review {
namespace {

constexpr size_t rules_per_project = 50; // of each kind. A longer list is merged further

std::string counted(size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Tally tally_of(const denials::Denial &denial) {
    Tally tally{.denials = denial.count, .projects = {denial.project}, .users = {denial.uid}};
    if (!denial.job.empty()) {
        tally.jobs.insert(denial.job);
    }
    return tally;
}

Kind kind_for(const denials::Denial &denial) {
    if (denial.access == "connect") {
        return Kind::socket;
    }
    return denial.access == "write" ? Kind::read_write : Kind::read_only;
}

bool is_covered_by(const Proposal &part, const std::string &path, const Proposal &whole) {
    if (part.address || whole.address) {
        return path == whole.path;
    }
    return is_within(path, whole.path) &&
           (part.kind == whole.kind || (part.kind == Kind::read_only && whole.kind == Kind::read_write));
}

// An address that was used on many ports has servers that choose theirs, as MPI and FTP do.
std::vector<Proposal> proposals_for_address(const std::string &project, const IpAddress &address,
                                            const std::map<uint16_t, Tally> &ports) {
    constexpr size_t most_ports = 8;
    std::vector<Proposal> proposals;
    for (const auto &[port, tally] : ports) {
        const AllowedAddress allowed{{address}, ports.size() > most_ports || ports.contains(0) ? uint16_t{0} : port};
        if (proposals.empty() || allowed.port != 0) {
            proposals.push_back({.subject = project, .path = allowed.text(), .address = allowed});
        }
        proposals.back().tally.add(tally);
    }
    return proposals;
}

std::string with_project_variable(const Proposal &proposal) {
    std::string text = replaced(proposal.path + '/', fmt::format("/{}/", proposal.subject), "/${PROJECT}/");
    text.pop_back();
    return text;
}

} // namespace

void Tally::add(const Tally &other) {
    denials += other.denials;
    jobs.insert(other.jobs.begin(), other.jobs.end());
    projects.insert(other.projects.begin(), other.projects.end());
    users.insert(other.users.begin(), other.users.end());
}

std::string Tally::text() const {
    return fmt::format("{}, {}, {}{}", counted(denials, "denial"), counted(jobs.size(), "job"),
                       counted(users.size(), "user"),
                       projects.size() > 1 ? ", " + counted(projects.size(), "project") : "");
}

// A directory with the name of another project of the template is that project's, though it is no root.
Result<std::string> Learning::rule_for(const Project &project, const std::string &path, Kind kind, const Asker &asker) {
    const Template *own = judge_.config.template_of(project);
    std::string rule = TRY(advisor_.rule_for(path, kind == Kind::read_write, asker));
    for (const std::string &name : own != nullptr ? split(rule, '/') : std::vector<std::string>()) {
        if (name == project.name || has_job_variable(name)) {
            break;
        }
        const auto other = judge_.config.projects.find(name);
        if (other != judge_.config.projects.end() && judge_.config.template_of(other->second) == own) {
            return fail("it has the name of project {}", name);
        }
    }
    std::error_code unlisted;
    for (const auto &child :
         std::filesystem::directory_iterator(own != nullptr && rule == path ? path : "", unlisted)) {
        const auto other = judge_.config.projects.find(child.path().filename().native());
        if (other != judge_.config.projects.end() && other->first != project.name &&
            judge_.config.template_of(other->second) == own && !judge_.site.owners.root_of(child.path().native())) {
            return fail("it holds a directory with the name of project {}", other->first);
        }
    }
    return rule;
}

void Learning::add_connection(const denials::Denial &denial) {
    const Project &project = judge_.config.projects.at(denial.project);
    const auto used = AllowedAddress::parse(denial.path);
    if (denial.reason == reason_name(BH_CROSS_PROJECT)) {
        withheld_[{denial.path, "it is another project's port, which that can share"}].add(tally_of(denial));
    } else if (!used || denial.reason != reason_name(BH_UNLISTED_ADDRESS)) {
        withheld_[{"", fmt::format("what `bulkhead denials --reason {}` lists", denial.reason)}].add(tally_of(denial));
    } else if (is_machine_local(used->range.base)) {
        withheld_[{denial.path, "it is a link-local, multicast or metadata address"}].add(tally_of(denial));
    } else if (!explain_address({}, project.network, {used->range.base, used->port}, false).allowed) {
        connections_[denial.project][used->range.base][used->port].add(tally_of(denial));
    }
}

void Learning::add(const denials::Denial &denial) {
    if (denial.layer == "bpf" && denial.operation == "connect" && !denial.path.empty() &&
        !denial.path.starts_with('/')) {
        add_connection(denial);
        return;
    }
    if (denial.reason == "lookup" || (denial.operation == "stat" && denial.reason != "cross_project")) {
        return; // a listing or access(2) only asks
    }
    const auto verdict = judge_.replay(denial, people_);
    if (verdict && !verdict->refuses()) {
        return; // the project has a rule for it by now
    }
    const Tally tally = tally_of(denial);
    const auto owner = verdict ? verdict->standing.owner : std::nullopt;
    if (owner && owner->is_foreign_to(denial.project)) {
        withheld_[{owner->path,
                   owner->project.empty()
                       ? "it is hidden, and belongs to no project"
                       : fmt::format("it is project {}'s, which can share it for reading", owner->project)}]
            .add(tally);
        return;
    }
    const Kind kind = kind_for(denial);
    const bh_reason wanted = kind == Kind::socket ? BH_ESCAPE : BH_UNDECLARED;
    if (!verdict || (verdict->reason != wanted && verdict->reason != BH_READ_ONLY)) {
        const std::string reason = verdict ? std::string(reason_name(verdict->reason)) : denial.reason;
        withheld_[{"", fmt::format("what `bulkhead denials --reason {}` lists", reason)}].add(tally);
        return;
    }
    const std::string path = path_to_grant(denial);
    const Asker asker{people_.with_id(denial.uid), path.find(denial.job) != std::string::npos ? denial.job : "",
                      !denial.pod.empty()};
    const auto [rule, is_new] = rules_.try_emplace({denial.project, path, kind, denial.uid, asker.is_pod, asker.job});
    if (is_new) {
        rule->second = rule_for(judge_.config.projects.at(denial.project), path, kind, asker);
    }
    if (rule->second && has_job_variable(*rule->second) && (asker.user == nullptr || kind == Kind::socket)) {
        rule->second = fail("it is a user's own, and no rule can name it for that user alone");
    }
    if (!rule->second) {
        withheld_[{path, rule->second.error().message}].add(tally);
        return;
    }
    needs_[denial.project][kind].try_emplace(*rule->second, Need{path, asker}).first->second.tally.add(tally);
}

std::vector<Proposal> Learning::proposals_for(const Project &project, const Needs &needs) {
    std::vector<Proposal> proposals;
    PathMap<size_t> writable; // their places in `proposals`
    for (const Kind kind : {Kind::read_write, Kind::read_only, Kind::socket}) {
        static const PathMap<Need> none;
        const PathMap<Need> &wanted = needs.contains(kind) ? needs.at(kind) : none;
        // A directory is taken only if it would have been proposed for itself.
        const auto may_widen_to = [&](std::string_view rule) {
            const auto *example = first_within(wanted, rule, [](const Need &) { return true; });
            if (example == nullptr || kind == Kind::socket || std::ranges::count(rule, '/') < 2) {
                return false;
            }
            std::string directory = example->second.path;
            for (size_t level = depth_below(rule, example->first); level > 0; level--) {
                directory = std::string(parent_of(directory));
            }
            return !judge_.site.owners.is_protected(directory) &&
                   rule_for(project, directory, kind, example->second.asker).value_or("") == rule;
        };
        std::set<std::string> paths;
        for (const auto &[rule, need] : wanted) {
            if (kind != Kind::read_only || nearest(writable, rule) == nullptr) {
                paths.insert(rule);
            }
        }
        PathMap<size_t> places = kind == Kind::read_only ? writable : PathMap<size_t>();
        for (const std::string &rule : learn::merged(paths, may_widen_to, rules_per_project)) {
            places.emplace(rule, proposals.size());
            proposals.push_back({project.name, kind, rule});
        }
        for (const auto &[rule, need] : wanted) {
            proposals[nearest(places, rule)->second].tally.add(need.tally);
        }
        writable = kind == Kind::read_write ? places : writable;
    }
    return proposals;
}

std::vector<Proposal> Learning::proposals(const Template *shared) {
    std::vector<Proposal> own;
    for (const auto &[name, needs] : needs_) {
        std::ranges::move(proposals_for(judge_.config.projects.at(name), needs), std::back_inserter(own));
    }
    for (const auto &[name, addresses] : connections_) {
        for (const auto &[address, ports] : addresses) {
            std::ranges::move(proposals_for_address(name, address, ports), std::back_inserter(own));
        }
    }
    std::ranges::stable_sort(own, {}, &Proposal::subject);
    if (shared == nullptr) {
        return own;
    }
    const auto followers = std::ranges::count_if(
        judge_.config.projects, [&](const auto &each) { return judge_.config.template_of(each.second) == shared; });
    std::map<std::pair<std::string, Kind>, int64_t> wanted_by;
    for (const Proposal &proposal : own) {
        wanted_by[{with_project_variable(proposal), proposal.kind}]++;
    }
    const bool limits_addresses =
        parse_project(shared->document, "example").value_or(Project()).network.allow.has_value();
    std::vector<Proposal> all;
    for (const auto &[rule, count] : wanted_by) {
        Proposal proposal{shared->directory, rule.second, rule.first};
        if (!rule.first.starts_with('/')) {
            proposal.address = *AllowedAddress::parse(rule.first);
        }
        const bool is_common = count * 2 > followers || (count >= 2 && rule.first.find("${") != std::string::npos);
        // An address in a template without network.allow would limit all of its projects.
        if (is_common && (!proposal.address || limits_addresses) &&
            std::ranges::none_of(
                all, [&](const Proposal &whole) { return is_covered_by(proposal, proposal.path, whole); })) {
            all.push_back(proposal);
        }
    }
    const auto common = static_cast<ptrdiff_t>(all.size());
    for (Proposal &proposal : own) {
        const std::string path = with_project_variable(proposal);
        const auto whole = std::find_if(all.begin(), all.begin() + common, [&](const Proposal &each) {
            return is_covered_by(proposal, path, each) || is_covered_by(proposal, proposal.path, each);
        });
        whole != all.begin() + common ? whole->tally.add(proposal.tally) : all.push_back(std::move(proposal));
    }
    return all;
}

} // namespace bulkhead::review
