#include "agent/kernel/pins.h"

#include "agent/kernel/skeleton.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <filesystem>

namespace bulkhead::kernel {
namespace {

namespace fs = std::filesystem;

constexpr const char *filesystem = "/sys/fs/bpf";
constexpr const char *top = "/sys/fs/bpf/bulkhead";

// Returns how many entries of `directory` the test chose.
template <typename Test> Result<size_t> remove_entries(const std::string &directory, Test test) {
    std::error_code error;
    const std::vector<fs::path> paths(fs::directory_iterator(directory, error), {});
    size_t removed = 0;
    for (const fs::path &path : paths) {
        if (!error && test(path)) {
            fs::remove_all(path, error);
            removed++;
        }
    }
    return error ? fail_with(error.value(), "cannot unpin from {}", directory) : Result<size_t>(removed);
}

} // namespace

Result<Pins> Pins::lock() {
    struct statfs status{};
    if ((statfs(filesystem, &status) != 0 || status.f_type != BPF_FS_MAGIC) &&
        mount("bpf", filesystem, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") != 0) {
        return fail_errno("cannot mount the BPF filesystem on {}", filesystem);
    }
    Pins pins;
    pins.directory_ = fmt::format("{}/{}", top, BH_LAYOUT);
    for (const char *directory : {top, pins.directory_.c_str()}) {
        if (mkdir(directory, 0700) != 0 && errno != EEXIST) {
            return fail_errno("cannot make {}", directory);
        }
    }
    pins.lock_ = TRY(os::open_file(top, O_RDONLY | O_DIRECTORY));
    if (flock(pins.lock_.get(), LOCK_EX | LOCK_NB) != 0) {
        return Failure(Error{"another agent is running on this node", errno});
    }
    return pins;
}

std::string Pins::map_path(std::string_view name) const {
    return fmt::format("{}/{}", directory_, name);
}

Result<std::string> Pins::new_link_directory() const {
    std::string directory = directory_ + "/links-XXXXXX";
    if (mkdtemp(directory.data()) == nullptr) {
        return fail_errno("cannot make a directory in {}", directory_);
    }
    return directory;
}

Result<> Pins::drop_links_except(const std::string &directory) const {
    TRY(remove_entries(directory_, [&](const fs::path &path) {
        return path.filename().native().starts_with("links-") && path != directory;
    }));
    return {};
}

Result<bool> Pins::detach() const {
    // The kernel releases unpinned programs in its own time. With zeroed globals they are idle now.
    if (const os::Fd map(bpf_obj_get(map_path(globals).c_str())); map) {
        const __u32 key = 0;
        const std::vector<char> zeros(sizeof(*bulkhead_bpf::bss) + 8);
        if (bpf_map_update_elem(map.get(), &key, zeros.data(), BPF_ANY) != 0) {
            return fail_errno("cannot stop the programs");
        }
    }
    return TRY(remove_entries(directory_, [](const fs::path &) { return true; })) > 0;
}

} // namespace bulkhead::kernel
