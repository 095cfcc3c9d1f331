// Lets tests/lib/launcher_model ask the model, and the plan that `why` makes.
#include "model.h"

#include "policy/decision/decide.h"
#include "sandbox/launch.h"
#include "site/inquiry.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <iostream>

namespace model {

extern "C" Model *model_new(const char *world) {
    return std::make_unique<Model>(nlohmann::json::parse(world)).release();
}

extern "C" void model_delete(Model *rules) {
    const std::unique_ptr<Model> owned(rules);
}

extern "C" int model_refusal(const Model *rules, int action, const char *path, const char *new_path,
                             bool moves_plain_files) {
    return rules->refusal({static_cast<Action>(action), path, new_path, moves_plain_files});
}

// Prints the error, and then returns null.
extern "C" bulkhead::sandbox::Plan *plan_new(const char *policy_file, const char *project, const char *config) {
    auto plan = bulkhead::sandbox::preview(
        {.policy_file = policy_file, .project = project, .config_directory = config, .is_config_named = true}, false);
    if (!plan) {
        std::cerr << plan.error().message << '\n';
        return nullptr;
    }
    return std::make_unique<bulkhead::sandbox::Plan>(std::move(*plan)).release();
}

extern "C" void plan_delete(bulkhead::sandbox::Plan *plan) {
    const std::unique_ptr<bulkhead::sandbox::Plan> owned(plan);
}

// The errno, or 0. It follows the path's symlinks as they are now.
extern "C" int plan_refusal(const bulkhead::sandbox::Plan *plan, const char *access, const char *path) {
    const auto on_disk = [&](const std::string &seen) { return plan->confinement.mounts.on_node(seen); };
    const auto inquiry = bulkhead::site::inquire(access, path, on_disk, getpid());
    const auto verdict = decide(plan->node(), plan->subject, inquiry.question());
    return verdict.refuses() && verdict.is_enforced ? verdict.error() : 0;
}

} // namespace model
