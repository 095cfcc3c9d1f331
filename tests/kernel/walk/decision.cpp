#include "decision.h"

#include "config/files.h"
#include "policy/decision/decide.h"
#include "sandbox/plan/plan.h"
#include "site/site.h"

#include <nlohmann/json.hpp>

namespace bulkhead::policy {
namespace {

struct Loaded {
    Owners owners;
    Mounts mounts;
    Subject subject;
    std::string top, point; // where a container shows the tree
    Mounts container;
};

Loaded &loaded() {
    static Loaded value;
    return value;
}

// As `why` finds it for a project and a policy, and the agent for a job and for nested sandboxes.
Result<Confinement> confinement_of(const site::Site &site, const Project &project, const nlohmann::json &world) {
    Confinement confinement;
    const std::vector<std::string> policies = world.at("policies");
    if (world.at("mounts")) {
        sandbox::Context context{.has_agent = true, .project = sandbox::describe_project(site, project)};
        for (const auto &[path, unused] : site.owners.partitions()) {
            context.project.partitions.push_back(path);
        }
        sandbox::Spec spec = TRY(read_spec(
            {.policy_file = policies.empty() ? "" : policies.front(), .project = project.name, .is_preview = true},
            context));
        sandbox::Host host = TRY(inspect_host(spec, context, {.bpf = true, .mounts = true}));
        confinement = make_plan(std::move(spec), std::move(host)).confinement;
    }
    const auto on_disk = [&](const std::string &path) { return confinement.mounts.on_node(path); };
    for (size_t level = confinement.sandboxes.size(); level < policies.size(); level++) {
        confinement.sandboxes.push_back(
            TRY(sandbox::nested_rules({.policy_file = policies[level], .is_preview = true}, on_disk)));
    }
    Entries granted;
    for (const auto &[key, kind] : {std::pair{"read_only", Kind::read_only}, {"read_write", Kind::read_write}}) {
        for (const std::string path : world.at("grants").value(key, nlohmann::json::array())) {
            granted.push_back({kind, path, "preset slurm", true});
        }
    }
    confinement.grants = TRY(job_rules(site, project, {}, granted));
    return confinement;
}

// A guarded process has no project, and an outer cgroup meets what `mode: ownership` enforces.
Result<> load(const nlohmann::json &world) {
    const Config config = TRY(config::load_config(world.at("config")));
    const Project &project = *TRY(config.find(world.at("project").get<std::string>()));
    site::Site site = TRY(site::resolve_site(config));
    Mounts mounts(TRY(os::read_mounts()));
    ProjectTerms terms = world.at("kind") == "guarded" ? ProjectTerms() : site.terms_of(project);
    terms.mode = world.at("kind") == "outer" && terms.mode == Mode::enforce ? Mode::ownership : terms.mode;
    Confinement confinement = world.at("kind") == "bound" ? TRY(confinement_of(site, project, world)) : Confinement();
    Subject subject = make_subject(terms, std::move(confinement), mounts);
    loaded() = {std::move(site.owners), std::move(mounts), std::move(subject)};
    return {};
}

int ask(const model::Question &asked) {
    constexpr std::array actions = {Action::inspect, Action::read,   Action::write, Action::execute, Action::create,
                                    Action::symlink, Action::remove, Action::link,  Action::rename,  Action::exchange};
    const auto &[owners, mounts, subject, top, point, container] = loaded();
    const Question question{.action = actions.at(static_cast<size_t>(asked.action)),
                            .path = asked.path,
                            .new_path = asked.new_path,
                            .moves_plain_files = asked.moves_plain_files};
    if (!point.empty()) {
        const Question inside{question.action, rebased(question.path, top, point),
                              question.new_path.empty() ? "" : rebased(question.new_path, top, point)};
        const auto outside = outside_container({owners, mounts, {}}, subject, container, inside);
        if (!outside || outside->path != question.path || outside->new_path != question.new_path) {
            return -1;
        }
    }
    const Verdict verdict = decide({owners, mounts, {}}, subject, question);
    return verdict.is_enforced ? verdict.error() : 0;
}

} // namespace
} // namespace bulkhead::policy

model::Decision model::load_decision(const nlohmann::json &world) {
    if (const auto result = bulkhead::policy::load(world); !result) {
        throw std::runtime_error(result.error().message);
    }
    return bulkhead::policy::ask;
}

void model::enter_container(const std::string &top, const std::string &point) {
    auto &state = bulkhead::policy::loaded();
    state.top = top;
    state.point = point;
    state.container = bulkhead::policy::Mounts(bulkhead::os::read_mounts().value());
}
