// The input as a checkout's configuration and as its index, both of which a workload may have written.
#include "base/fd.h"
#include "sandbox/git_config.h"
#include "sandbox/git_index.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {

void try_git(const std::string &input) {
    const std::string path = fmt::format("/dev/shm/bulkhead-fuzz-{}", getpid());
    require(os::write_all(os::open_file(path, O_WRONLY | O_CREAT | O_EXCL)->get(), input).has_value());
    sandbox::GitConfig config;
    config.read(path, "/nowhere");
    require(!config.files.empty());
    sandbox::GitIndex{path, "/nowhere"}.settle([](const std::string & /*path*/) { return false; });
    unlink(path.c_str());
}

} // namespace bulkhead::fuzz
