#include "site/inquiry.h"

#include "base/fd.h"
#include "base/text.h"

#include <linux/major.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>

namespace bulkhead::site {
namespace {

bool controls(dev_t terminal, pid_t process) {
    constexpr size_t terminal_field = 4; // after the command's name, which may hold anything
    const std::string line = os::read_file(fmt::format("/proc/{}/stat", process)).value_or("");
    const auto fields = split(line.substr(line.rfind(')') + 1), ' ');
    return fields.size() > terminal_field && fields[terminal_field] == std::to_string(static_cast<int>(terminal));
}

FileType type_of(const std::string &path, pid_t process) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
        return FileType::ordinary;
    }
    if (S_ISCHR(status.st_mode) && major(status.st_rdev) == UNIX98_PTY_SLAVE_MAJOR &&
        !controls(status.st_rdev, process)) {
        return FileType::others_terminal;
    }
    return S_ISBLK(status.st_mode) ? FileType::block_device : FileType::ordinary;
}

} // namespace

Inquiry inquire(const std::string &access, const std::string &path, const OnDisk &on_disk, pid_t process) {
    const Resolved place = resolve(std::filesystem::absolute(path).native(), on_disk);
    return {access, place.path, place.error != ENOENT,
            place.error == 0 ? type_of(on_disk(place.path), process) : FileType::ordinary};
}

} // namespace bulkhead::site
