// The input as a sandbox policy, as agent.yaml and as a project file, which is then edited.
#include "config/project_edit.h"
#include "policy/decision/rules.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {

void try_policy(const std::string &input) {
    using namespace config;
    const auto document = parse_yaml(input, "f.yaml");
    if (!document) {
        return;
    }
    if (const auto sandbox = parse_sandbox_policy(*document, unexpanded_variables())) {
        compile_rules(sandbox->filesystem.with_presets());
    }
    static_cast<void>(parse_settings(*document));
    static_cast<void>(discover_directory(*document));
    // A template would list directories of this machine.
    if (const auto project = parse_project(*document); project && !project->name.empty()) {
        compile_rules(project->entries());
        ConfigFiles files{"/config", {{"projects/f.yaml", input}}};
        static_cast<void>(parse_config(files));
        static_cast<void>(add_root(files, project->name, "/added root"));
        for (const Entry &root : project->roots) {
            static_cast<void>(remove_root(files, project->name, root.path));
        }
    }
}

} // namespace bulkhead::fuzz
