// The input as a sandbox policy, as agent.yaml and as a project file, which is then edited.
#include "policy/decision/rules.h"
#include "policy/folder/project_edit.h"

using namespace bulkhead::policy;

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    const std::string text(data, size);
    const auto document = parse_yaml(text, "f.yaml");
    if (!document) {
        return 0;
    }
    if (const auto sandbox = parse_sandbox_policy(*document, unexpanded_variables())) {
        compile_rules(sandbox->filesystem.with_presets());
    }
    static_cast<void>(parse_settings(*document));
    static_cast<void>(discover_directory(*document));
    // A template would list directories of this machine.
    if (const auto project = parse_project(*document); project && !project->name.empty()) {
        compile_rules(project->entries());
        ConfigFiles files{"/config", {{"projects/f.yaml", text}}};
        static_cast<void>(parse_config(files));
        static_cast<void>(add_root(files, project->name, "/added root"));
        for (const Entry &root : project->roots) {
            static_cast<void>(remove_root(files, project->name, root.path));
        }
    }
    return 0;
}
