#include "sandbox/checkout/git_index.h"

#include "base/fd.h"
#include "base/text.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace bulkhead::sandbox {
namespace {

// Some 10,000 files. Listing more would slow each start, and their clone seldom ends in the second that it began.
constexpr off_t max_index_size = off_t{1} << 20;

// Git needs a repository, and the checkout's own has settings that a workload could have made run its filters.
class EmptyRepository {
  public:
    EmptyRepository() {
        if (mkdtemp(path_.data()) == nullptr) {
            path_.clear();
            return;
        }
        mkdir((path_ + "/objects").c_str(), 0700);
        mkdir((path_ + "/refs").c_str(), 0700);
        if (const auto head = os::open_file(path_ + "/HEAD", O_WRONLY | O_CREAT | O_EXCL)) {
            static_cast<void>(os::write_all(head->get(), "ref: refs/heads/main\n")); // or else git refuses it
        }
    }
    EmptyRepository(const EmptyRepository &) = delete;
    EmptyRepository &operator=(const EmptyRepository &) = delete;
    ~EmptyRepository() {
        std::error_code left;
        std::filesystem::remove_all(path_, left);
    }

    [[nodiscard]] const std::string &path() const { return path_; }

  private:
    std::string path_ = "/tmp/bulkhead-git-XXXXXX";
};

} // namespace

void refresh_index(const Checkout &checkout, const std::function<bool(const std::string &path)> &is_denied) {
    const std::string index = checkout.own + "/index";
    struct stat status{};
    struct stat log{};
    if (checkout.top.empty() || lstat(index.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size > max_index_size || status.st_mtime > time(nullptr) ||
        (stat((checkout.own + "/logs/HEAD").c_str(), &log) == 0 && status.st_mtime > log.st_mtime + 1)) {
        return; // the last: it has been refreshed since the checkout
    }
    const EmptyRepository repository;
    const std::vector<std::string> variables = {"GIT_DIR=" + repository.path(), "GIT_INDEX_FILE=" + index,
                                                "GIT_WORK_TREE=" + checkout.top};
    const auto must_be_read = [&](const std::string &name) {
        struct stat file{};
        const std::string path = child_of(checkout.top, name);
        return is_denied(path) && lstat(path.c_str(), &file) == 0 && file.st_mtime == status.st_mtime;
    };
    if (std::ranges::any_of(split(run_git({"-C", checkout.top, "ls-files", "-z"}, "", variables).value_or(""), '\0'),
                            must_be_read)) {
        const timespec next_second{status.st_mtime + 1, 20'000'000}; // files get a coarse clock's time
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &next_second, nullptr);
        static_cast<void>(run_git(
            {"-C", checkout.top, "update-index", "-q", "--ignore-submodules", "--refresh", "--force-write-index"}, "",
            variables));
    }
}

} // namespace bulkhead::sandbox
