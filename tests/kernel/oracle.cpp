// The C++ decision as a library, for test_differential.py.
#include "policy/decision.h"
#include "policy/site.h"
#include "policy/text.h"

namespace {

using namespace bulkhead;
using namespace bulkhead::policy;

struct Oracle {
    Owners owners;
    Workload workload;
};

Result<Oracle> load(const char *config, const char *project, const char *policy_files) {
    Site site = TRY(resolve_site(TRY(load_config(config))));
    Workload workload{project, {compile_rules(site.entries.at(project))}};
    for (const std::string &file : split(policy_files, ' ')) {
        const SandboxPolicy sandbox = TRY(parse_sandbox_policy(TRY(read_yaml(file)), {}));
        const auto resolved = TRY(resolve_for_sandbox(sandbox.filesystem.with_presets(), false));
        workload.sets.push_back(compile_rules(resolved.entries));
    }
    return Oracle{std::move(site.owners), std::move(workload)};
}

Oracle &current() {
    static Oracle oracle;
    return oracle;
}

} // namespace

extern "C" bool oracle_load(const char *config, const char *project, const char *policy_files) {
    auto oracle = load(config, project, policy_files);
    if (!oracle) {
        fmt::print(stderr, "{}\n", oracle.error().message);
        return false;
    }
    current() = std::move(*oracle);
    return true;
}

extern "C" int oracle_decide(int action, const char *path, const char *new_path) {
    return decide(current().owners, current().workload, static_cast<Action>(action), path, new_path).error();
}
