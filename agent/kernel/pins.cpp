#include "agent/kernel/pins.h"

#include "agent/kernel/skeleton.h"
#include "base/cgroups.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

namespace bulkhead::kernel {
namespace {

namespace fs = std::filesystem;

constexpr const char *filesystem = "/sys/fs/bpf";

// An agent of layout 1 does not look for later ones, and would enforce beside them. So a symlink to nowhere
// takes the name of its directory, and it cannot start.
constexpr const char *layout_1 = "/1";
constexpr const char *closed = "a later release enforces here; detach with that one first";
constexpr const char *retired = "/retired";

std::vector<fs::path> entries_in(const std::string &directory) {
    std::error_code missing;
    return {fs::directory_iterator(directory, missing), {}};
}

bool is_links(const fs::path &path) {
    return path.filename().native().starts_with("links-");
}

Result<> unpin(const fs::path &path) {
    std::error_code error;
    fs::remove_all(path, error);
    return error ? fail_with(error.value(), "cannot unpin {}", path.native()) : Result<>();
}

Result<> make_directory(const std::string &path) {
    return mkdir(path.c_str(), 0700) != 0 && errno != EEXIST ? fail_errno("cannot make {}", path) : Result<>();
}

// The kernel releases unpinned programs in its own time. With zeroed globals they are idle at once.
Result<> make_idle(const fs::path &directory) {
    const os::Fd map(bpf_obj_get((directory / Pins::globals).c_str()));
    if (!map) {
        return {};
    }
    const std::vector<char> zeros(TRY(info_of(map.get())).value_size + 8);
    if (bpf_map_update_elem(map.get(), &only_slot, zeros.data(), BPF_ANY) != 0) {
        return fail_errno("cannot stop the programs");
    }
    return {};
}

// The exchange is the one step that ends an upgrade. An agent that is killed before it leaves the old layout whole.
Result<> close_layout_1(const std::string &top) {
    const std::string name = top + layout_1;
    const std::string aside = top + retired;
    TRY(unpin(aside));
    if (std::error_code missing; fs::is_symlink(name, missing)) {
        return {};
    }
    TRY(make_directory(name));
    if (symlink(closed, aside.c_str()) != 0 ||
        renameat2(AT_FDCWD, aside.c_str(), AT_FDCWD, name.c_str(), RENAME_EXCHANGE) != 0) {
        return fail_errno("cannot retire {}", name);
    }
    return unpin(aside);
}

} // namespace

Result<Pins> Pins::lock() {
    struct statfs status{};
    if ((statfs(filesystem, &status) != 0 || status.f_type != BPF_FS_MAGIC) &&
        mount("bpf", filesystem, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") != 0) {
        return fail_errno("cannot mount the BPF filesystem on {}", filesystem);
    }
    Pins pins;
    pins.top_ = fmt::format("{}/bulkhead", filesystem);
    pins.directory_ = fmt::format("{}/{}", pins.top_, BH_LAYOUT);
    TRY(make_directory(pins.top_));
    pins.lock_ = TRY(os::open_file(pins.top_, O_RDONLY | O_DIRECTORY));
    if (flock(pins.lock_.get(), LOCK_EX | LOCK_NB) != 0) {
        return Failure(Error{"another agent is running on this node", errno});
    }
    return pins;
}

Result<std::optional<std::string>> Pins::prepare() const {
    std::optional<std::string> earlier;
    for (const fs::path &directory : entries_in(top_)) {
        const long layout = strtol(directory.filename().c_str(), nullptr, 10);
        if (layout == 0 || layout == BH_LAYOUT || std::ranges::none_of(entries_in(directory), is_links)) {
            continue;
        }
        if (layout > BH_LAYOUT) {
            return fail("{}: {}", directory.native(), closed);
        }
        earlier = directory;
    }
    TRY(earlier ? unpin(directory_) : Result<>()); // what an upgrade left that did not end
    TRY(make_directory(directory_));
    return earlier;
}

std::vector<std::string> Pins::links_in(const std::string &layout_directory) {
    std::vector<std::string> links;
    for (const fs::path &path : entries_in(layout_directory)) {
        if (is_links(path)) {
            std::ranges::copy(entries_in(path), std::back_inserter(links));
        }
    }
    return links;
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

Result<> Pins::drop_all_but(const std::string &link_directory) const {
    for (const fs::path &path : entries_in(directory_)) {
        TRY(is_links(path) && path != link_directory ? unpin(path) : Result<>());
    }
    return close_layout_1(top_);
}

Result<bool> Pins::detach() const {
    bool was_attached = false;
    for (const fs::path &directory : entries_in(top_)) {
        was_attached |= !entries_in(directory).empty();
        TRY(make_idle(directory));
        TRY(unpin(directory));
    }
    static_cast<void>(os::set_enforcement_mark(false)); // where it cannot be removed, it could not be set
    return was_attached;
}

} // namespace bulkhead::kernel
