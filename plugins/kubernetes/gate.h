// The gate is a small NRI plugin that the runtime starts by itself, before any pod. From a node's boot until the
// agent's programs enforce, it refuses the pods of projects' namespaces, which would otherwise start without their
// files. Where no boot guard is loaded, it refuses every pod but those of a few early namespaces.
#pragma once

#include "plugins/kubernetes/boot_guard.h"
#include "plugins/kubernetes/plugin.h"

namespace bulkhead::kubernetes {

inline constexpr const char *gate_name = "bulkhead-gate";
inline constexpr const char *gate_index = "05";

// `directory` is the runtime's, of the plugins that it starts. The runtime finds a new one at its next start.
Result<> install_gate(const std::string &program, const std::string &directory,
                      const std::vector<std::string> &namespaces);
Result<> set_gated_namespaces(const std::string &directory, const std::vector<std::string> &of_projects);
Result<> remove_gate(const std::string &directory);
// With the boot guard. An empty directory stands for one that was never installed.
Result<> remove_boot_files(const std::string &gate_directory, const BootPaths &boot_guard);

// What the gate that is installed there answers.
Events gate_events(const std::string &directory, const std::function<bool()> &is_enforced,
                   const std::function<bool()> &is_guarded);

} // namespace bulkhead::kubernetes
