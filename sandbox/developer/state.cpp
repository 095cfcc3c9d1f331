#include "sandbox/developer/state.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/spec/home.h"
#include "site/resolve.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

constexpr const char *label_name = "/checkout";
constexpr int max_tree_depth = 500; // each level holds a descriptor

// FNV-1a, which unlike std::hash is the same in every build.
uint64_t stable_hash(std::string_view text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const unsigned char byte : text) {
        hash = (hash ^ byte) * 0x100000001b3;
    }
    return hash;
}

std::string folder_name_for(const std::string &checkout) {
    struct statx status{};
    statx(AT_FDCWD, checkout.c_str(), 0, STATX_BTIME, &status);
    const statx_timestamp birth = (status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : statx_timestamp();
    std::string name(name_of(checkout).substr(0, 40));
    std::ranges::replace_if(name, [](unsigned char byte) { return isalnum(byte) == 0; }, '_');
    return fmt::format("{}-{:016x}", name, stable_hash(fmt::format("{} {} {}", checkout, birth.tv_sec, birth.tv_nsec)));
}

// By descriptors, since a workload that still runs could put a symlink in the place of a directory. Go makes its
// directories read-only.
Result<> remove_tree(int parent, const std::string &name, int depth) {
    if (unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) {
        return {};
    }
    if (errno != EISDIR || depth == max_tree_depth) {
        return fail_with(errno == EISDIR ? ELOOP : errno, "cannot remove {}", quote(name));
    }
    const os::Fd place = TRY(os::open_file(name, O_PATH | O_DIRECTORY | O_NOFOLLOW, parent));
    chmod(fmt::format("/proc/self/fd/{}", place.get()).c_str(), 0700);
    for (const std::string &each : TRY(os::names_in(TRY(os::open_file(".", O_RDONLY, place.get())).get()))) {
        TRY(remove_tree(place.get(), each, depth + 1));
    }
    return unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0 ? Result<>() : fail_errno("cannot remove {}", quote(name));
}

} // namespace

std::string CheckoutState::home(std::string_view profile) const {
    return fmt::format("{}/home-{}", folder, profile.empty() ? "policy" : profile);
}

bool CheckoutState::is_gone() const {
    return access(checkout.c_str(), F_OK) != 0 ? errno == ENOENT : folder_name_for(checkout) != name_of(folder);
}

Result<> CheckoutState::label() const {
    const auto recorded = os::read_file(folder + label_name);
    if (recorded && *recorded != checkout) {
        return fail("{} is the cache of {}; remove it", quote(folder), quote(*recorded));
    }
    return recorded ? Result<>() : os::replace_file(folder + label_name, checkout, 0600);
}

uint64_t CheckoutState::size() const {
    uint64_t bytes = 0;
    std::error_code error;
    for (std::filesystem::recursive_directory_iterator entry(
             folder, std::filesystem::directory_options::skip_permission_denied, error);
         !error && entry != end(entry); entry.increment(error)) {
        struct stat status{};
        bytes += lstat(entry->path().c_str(), &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
    }
    return bytes;
}

Result<> CheckoutState::remove() const {
    const auto removed = remove_tree(AT_FDCWD, folder, 0);
    return removed ? removed : Failure(with_context(quote(folder), removed.error()));
}

std::string states_folder(const std::string &home) {
    return site::resolve(state_home(home) + "/bulkhead/checkouts").path;
}

CheckoutState state_of(const std::string &home, const std::string &checkout) {
    return {child_of(states_folder(home), folder_name_for(checkout)), checkout};
}

std::vector<CheckoutState> all_states(const std::string &home) {
    std::vector<CheckoutState> states;
    std::error_code none;
    for (const auto &entry : std::filesystem::directory_iterator(states_folder(home), none)) {
        states.push_back({entry.path(), os::read_file(entry.path().native() + label_name).value_or("")});
    }
    std::ranges::sort(states, {}, &CheckoutState::checkout);
    return states;
}

} // namespace bulkhead::sandbox
