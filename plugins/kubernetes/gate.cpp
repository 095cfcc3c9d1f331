#include "plugins/kubernetes/gate.h"

#include "base/text.h"

#include <sys/stat.h>

#include <algorithm>

namespace bulkhead::kubernetes {
namespace {

std::string program_in(const std::string &directory) {
    return fmt::format("{}/{}-{}", directory, gate_index, gate_name);
}

// The runtime passes over a subdirectory.
std::string own_directory(const std::string &directory) {
    return fmt::format("{}/{}.d", directory, gate_name);
}

std::string list_in(const std::string &directory) {
    return own_directory(directory) + "/namespaces";
}

std::string gated_list_in(const std::string &directory) {
    return own_directory(directory) + "/project-namespaces";
}

Result<bool> is_listed(const std::string &list, const Pod &pod) {
    const std::vector<std::string> lines = split(TRY(os::read_file(list)), '\n');
    return std::ranges::count(lines, pod.selector.name_space, trimmed) != 0;
}

} // namespace

Result<> install_gate(const std::string &program, const std::string &directory,
                      const std::vector<std::string> &namespaces) {
    const std::string own = own_directory(directory);
    mkdir(own.c_str(), 0755); // it may be there
    TRY(os::replace_file(list_in(directory), joined(namespaces, "\n") + "\n", 0644));
    // The runtime does not start if its directory holds a program of another name, such as an unfinished copy.
    TRY(os::replace_file(own + "/next", TRY(os::read_file(program)), 0755));
    if (rename((own + "/next").c_str(), program_in(directory).c_str()) != 0) {
        return fail_errno("cannot install the gate in {}", quote(directory));
    }
    return {};
}

Result<> set_gated_namespaces(const std::string &directory, const std::vector<std::string> &of_projects) {
    return os::replace_file(gated_list_in(directory), joined(of_projects, "\n") + "\n", 0644);
}

Result<> remove_gate(const std::string &directory) {
    for (const std::string &path : {program_in(directory), list_in(directory), gated_list_in(directory)}) {
        if (unlink(path.c_str()) != 0 && errno != ENOENT) {
            return fail_errno("cannot remove {}", quote(path));
        }
    }
    rmdir(own_directory(directory).c_str());
    return {};
}

Result<> remove_boot_files(const std::string &gate_directory, const BootPaths &boot_guard) {
    TRY(gate_directory.empty() ? Result<>() : remove_gate(gate_directory));
    return boot_guard.units.empty() ? Result<>() : remove_boot_guard(boot_guard);
}

Events gate_events(const std::string &directory, const std::function<bool()> &is_enforced,
                   const std::function<bool()> &is_guarded) {
    const auto admit = [=](const Pod &pod) -> Result<> {
        const bool is_removed = access(program_in(directory).c_str(), F_OK) != 0 && errno == ENOENT;
        if (is_removed || is_enforced()) {
            return {};
        }
        if (TRY(is_listed(list_in(directory), pod)) ||
            (is_guarded() && !is_listed(gated_list_in(directory), pod).value_or(true))) {
            return {};
        }
        return fail("the pod waits for this node's agent; if bulkhead is gone for good, remove {} on the node",
                    quote(program_in(directory)));
    };
    return {.on_inventory = [](const auto & /*pods*/, const auto & /*containers*/) {},
            .on_pod = admit,
            .on_container = [=](const Pod &pod, const Container & /*container*/,
                                bool is_waiting) { return is_waiting ? admit(pod) : Result<>(); },
            .on_pod_end = [](const Pod & /*pod*/) {},
            .on_container_end = [](const Container & /*container*/) {}};
}

} // namespace bulkhead::kubernetes
