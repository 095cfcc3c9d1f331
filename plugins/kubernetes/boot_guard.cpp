#include "plugins/kubernetes/boot_guard.h"

#include "base/fd.h"
#include "base/text.h"
#include "bpf/boot_guard.h"

#include <sys/stat.h>

namespace bulkhead::kubernetes {
namespace {

constexpr const char *unit_name = "bulkhead-boot-guard.service";
// Every ordinary service starts after basic.target, whatever a distribution calls its runtime.
constexpr std::array unit_users = {"basic.target.wants",           "kubelet.service.requires",
                                   "k3s.service.requires",         "k3s-agent.service.requires",
                                   "rke2-server.service.requires", "rke2-agent.service.requires"};

std::string unit_text(const std::string &directory) {
    return fmt::format(R"(# Written by bulkhead's agent, and removed when its chart is uninstalled.
[Unit]
Description=Keep pods off the shared volume until bulkhead's agent enforces
DefaultDependencies=no
After=local-fs.target
Before=basic.target kubelet.service k3s.service k3s-agent.service rke2-server.service rke2-agent.service
RequiresMountsFor={0}
ConditionPathExists={0}/closed

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={0}/bulkhead-gate {0}/closed
)",
                       directory);
}

Result<> remove_if_present(const std::string &path) {
    return unlink(path.c_str()) == 0 || errno == ENOENT ? Result<>() : fail_errno("cannot remove {}", quote(path));
}

} // namespace

BootPaths BootPaths::in_pod(const std::string &directory) {
    return directory.empty() ? BootPaths() : BootPaths{"/host/etc/systemd/system", "/host" + directory, directory};
}

ClosedDirectories directories_to_close(const std::vector<os::Mount> &mounts, const policy::Owners &owners) {
    PathMap<const os::Mount *> by_point;
    for (const os::Mount &mount : mounts) {
        by_point[mount.point] = &mount;
    }
    std::map<const os::Mount *, std::string_view> tops;
    std::map<const os::Mount *, std::set<std::string_view>> children; // of the mount point, on the way to a root
    const auto add = [&](std::string_view path) {
        const auto *mount = nearest(by_point, path);
        // The first is the agent's image, and nothing in the second outlasts a boot.
        if (mount != nullptr && mount->first != "/" && mount->second->type != "tmpfs") {
            std::string_view &top = tops.try_emplace(mount->second, path).first->second;
            while (!is_within(path, top)) {
                top = parent_of(top);
            }
            if (const size_t start = mount->first.size() + 1; start < path.size()) {
                children[mount->second].insert(path.substr(start, path.find('/', start) - start));
            }
        }
    };
    for (const auto &[path, claim] : owners.roots()) {
        add(path);
    }
    for (const auto &[path, unused] : owners.partitions()) {
        add(path);
    }
    ClosedDirectories directories;
    for (const auto &[mount, top] : tops) {
        const std::string type = mount->type.substr(0, mount->type.find('.')); // the kernel's name has no subtype
        const std::string path = os::is_remote(*mount) ? "/" : rebased(top, mount->point, mount->root);
        const auto depth = static_cast<uint32_t>(split(path, '/').size());
        directories.insert({type, depth, depth != 0 ? std::string(name_of(path)) : ""});
        if (path == "/" && !os::is_remote(*mount)) { // which closes nothing if the node runs from it too
            for (const std::string_view name : children[mount]) {
                directories.insert({type, 1, std::string(name)});
            }
        }
        if (type.starts_with("nfs")) { // the next mount may agree on another version
            directories.insert(ClosedDirectory{"nfs"});
            directories.insert(ClosedDirectory{"nfs4"});
        }
    }
    return directories;
}

// A name has any byte but a slash, so that ends each field.
std::string text_of(const ClosedDirectories &directories) {
    std::string text;
    for (const auto &[type, depth, name] : directories) {
        text += fmt::format("{}/{}/={}/", type, depth, name);
    }
    return text;
}

Result<ClosedDirectories> parse_closed_directories(std::string_view text) {
    const std::vector<std::string> fields = split(text, '/');
    ClosedDirectories directories;
    for (size_t start = 0; start < fields.size(); start += 3) {
        const auto depth = start + 2 < fields.size() ? to_integer<uint32_t>(fields[start + 1]) : std::nullopt;
        if (!depth) {
            return fail("the list of closed directories is damaged");
        }
        directories.insert({fields[start], *depth, fields[start + 2].substr(1)});
    }
    return directories;
}

Result<> update_boot_guard(const BootPaths &paths, const ClosedDirectories &directories) {
    if (directories.size() > BH_BOOT_MAX_ENTRIES) {
        return fail("more than {} roots lie at the top of a filesystem", int{BH_BOOT_MAX_ENTRIES});
    }
    return os::replace_file(paths.program + "/closed", text_of(directories), 0600);
}

Result<> install_boot_guard(const std::string &program, const BootPaths &paths, const ClosedDirectories &directories) {
    TRY(os::replace_file(paths.program + "/bulkhead-gate", TRY(os::read_file(program)), 0755));
    TRY(update_boot_guard(paths, directories));
    TRY(os::replace_file(child_of(paths.units, unit_name), unit_text(paths.program_on_node), 0644));
    for (const char *user : unit_users) {
        const std::string link = fmt::format("{}/{}/{}", paths.units, user, unit_name);
        mkdir(child_of(paths.units, user).c_str(), 0755); // it may be there
        if (symlink(fmt::format("../{}", unit_name).c_str(), link.c_str()) != 0 && errno != EEXIST) {
            return fail_errno("cannot make {}", quote(link));
        }
    }
    return {};
}

// The unit does nothing once the first file has gone, so no step leaves a kubelet that cannot start.
Result<> remove_boot_guard(const BootPaths &paths) {
    TRY(remove_if_present(paths.program + "/closed"));
    for (const char *user : unit_users) {
        TRY(remove_if_present(fmt::format("{}/{}/{}", paths.units, user, unit_name)));
        rmdir(child_of(paths.units, user).c_str()); // if it is empty
    }
    TRY(remove_if_present(child_of(paths.units, unit_name)));
    return remove_if_present(paths.program + "/bulkhead-gate");
}

bool is_boot_guard_loaded() {
    return access(boot_guard_pin, F_OK) == 0;
}

Result<> unload_boot_guard() {
    return is_boot_guard_loaded() ? remove_if_present(boot_guard_pin) : Result<>();
}

} // namespace bulkhead::kubernetes
