#include "sandbox/record.h"

#include "base/text.h"

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>

namespace bulkhead::sandbox {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char *record_name = "last";
constexpr std::string_view cut_line = "{\"cut\":true}";
constexpr size_t lines_with_repeats = 5000;
constexpr size_t max_lines = 10'000;

std::vector<std::string> record_directories() {
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    std::vector<std::string> directories = {fmt::format("/tmp/bulkhead-{}", geteuid())};
    if (runtime != nullptr && *runtime == '/') {
        directories.insert(directories.begin(), fmt::format("{}/bulkhead", runtime));
    }
    return directories;
}

// Checks the owner and the mode, since anyone can create that name in /tmp.
os::Fd open_own_directory(const std::string &path, int parent = AT_FDCWD) {
    os::Fd directory(openat(parent, path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat status{};
    const bool is_own =
        fstat(directory.get(), &status) == 0 && status.st_uid == geteuid() && (status.st_mode & 077) == 0;
    return is_own ? std::move(directory) : os::Fd();
}

uint64_t cgroup_in(const os::Fd &file) {
    constexpr std::string_view unified = "0::";
    for (const std::string &line : split(os::read_all(file.get()).value_or(""), '\n')) {
        if (struct stat status{};
            line.starts_with(unified) && stat(("/sys/fs/cgroup" + line.substr(unified.size())).c_str(), &status) == 0) {
            return status.st_ino;
        }
    }
    return 0;
}

Result<LastSandbox> read_record(const os::Fd &file) {
    LastSandbox last{.lines = split(file ? TRY(os::read_all(file.get(), size_t{256} << 20)) : "", '\n')};
    try {
        const Json head = Json::parse(last.lines.at(0));
        last.start = head.at("start").get<int64_t>();
        last.has_records = head.at("has_records").get<bool>();
        last.cgroup = head.at("cgroup").get<uint64_t>();
    } catch (const std::exception &) {
        return fail("no sandbox of yours is on record; `bulkhead run` keeps its record in {}",
                    quote(record_directories().front()));
    }
    last.lines.erase(last.lines.begin());
    last.is_cut = std::erase(last.lines, cut_line) != 0;
    return last;
}

} // namespace

Record Record::locate() {
    Record record;
    record.follow_this_process();
    for (const std::string &path : record_directories()) {
        const size_t slash = path.rfind('/');
        auto parent = os::open_file(path.substr(0, slash), O_PATH | O_DIRECTORY);
        // Under sudo the variable may still name another user's directory.
        if (struct stat status{}; parent && fstat(parent->get(), &status) == 0 &&
                                  (status.st_uid == geteuid() || (status.st_mode & S_ISVTX) != 0)) {
            record.places_.emplace_back(std::move(*parent), path.substr(slash + 1));
        }
    }
    return record;
}

void Record::follow_this_process() {
    cgroup_ = os::open_file("/proc/self/cgroup", O_RDONLY).value_or(os::Fd());
}

void Record::create() {
    for (const auto &[parent, name] : std::exchange(places_, {})) {
        mkdirat(parent.get(), name.c_str(), 0700);
        if (const os::Fd directory = open_own_directory(name, parent.get())) {
            unlinkat(directory.get(), record_name, 0); // an earlier sandbox that still runs keeps its own file
            file_ =
                os::open_file(record_name, O_RDWR | O_CREAT | O_EXCL | O_APPEND, directory.get()).value_or(os::Fd());
            lock_ =
                os::open_file("lock", O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, directory.get()).value_or(os::Fd());
            return;
        }
    }
}

Record Record::continue_in(os::Fd file) {
    Record record;
    record.file_ = std::move(file);
    return record;
}

uint64_t Record::begin(bool has_agent, bool has_records) {
    const uint64_t cgroup = has_agent ? cgroup_in(cgroup_) : 0;
    if (file_) {
        const Json head = {{"start", time(nullptr)}, {"cgroup", cgroup}, {"has_records", has_records}};
        static_cast<void>(os::write_all(file_.get(), head.dump() + '\n'));
    }
    return cgroup;
}

bool Record::is_full() const {
    return !file_ || lines_ > max_lines;
}

void Record::add(const Refusal &refusal) {
    if (is_full() || (!seen_.insert(std::hash<std::string>()(refusal.operation + refusal.path)).second &&
                      lines_ >= lines_with_repeats)) {
        return;
    }
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    const Json line = {{"time", fmt::format("{:%FT%T}.{:06}Z", fmt::gmtime(now.tv_sec), now.tv_nsec / 1000)},
                       {"project", refusal.project},
                       {"owner_project", refusal.owner_project},
                       {"session", refusal.session},
                       {"reason", refusal.reason},
                       {"operation", refusal.operation},
                       {"access", refusal.access},
                       {"path", refusal.path},
                       {"layer", refusal.layer},
                       {"enforced", refusal.enforced},
                       {"rule", refusal.rule},
                       {"comm", refusal.comm},
                       {"exe", refusal.exe},
                       {"pid", refusal.pid},
                       {"uid", geteuid()}};
    const std::string text =
        lines_++ == max_lines ? std::string(cut_line) : line.dump(-1, ' ', true, Json::error_handler_t::replace);
    static_cast<void>(os::write_all(file_.get(), text + '\n')); // the call is refused all the same
}

Result<LastSandbox> Record::read() const {
    lseek(file_.get(), 0, SEEK_SET);
    return read_record(file_);
}

Result<LastSandbox> read_last_sandbox() {
    os::Fd newest;
    std::pair<int64_t, uint32_t> made;
    for (const std::string &path : record_directories()) {
        auto file = os::open_file(record_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, open_own_directory(path).get());
        if (struct statx status{};
            file && statx(file->get(), "", AT_EMPTY_PATH, STATX_MTIME, &status) == 0 &&
            std::pair<int64_t, uint32_t>(status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec) > made) {
            made = {status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec};
            newest = std::move(*file);
        }
    }
    return read_record(newest);
}

} // namespace bulkhead::sandbox
