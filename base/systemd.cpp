#include "base/systemd.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>

namespace bulkhead::os {
namespace {

decltype(&sd_notify) notify = nullptr;
decltype(&sd_journal_sendv) journal_send = nullptr;

} // namespace

bool is_stdout_journal() {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status{};
    return stream != nullptr && fstat(STDOUT_FILENO, &status) == 0 &&
           stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

Result<> load_systemd() {
    if (getenv("NOTIFY_SOCKET") == nullptr && !is_stdout_journal()) {
        return {};
    }
    void *library = dlopen("libsystemd.so.0", RTLD_NOW);
    if (library == nullptr) {
        return fail("cannot load libsystemd: {}", dlerror());
    }
    notify = reinterpret_cast<decltype(notify)>(dlsym(library, "sd_notify"));
    journal_send = reinterpret_cast<decltype(journal_send)>(dlsym(library, "sd_journal_sendv"));
    return {};
}

void tell_systemd(const char *state) {
    if (notify != nullptr) {
        notify(0, state);
    }
}

bool send_to_journal(const std::vector<std::string> &fields) {
    std::vector<iovec> parts;
    parts.reserve(fields.size());
    for (const std::string &field : fields) {
        parts.push_back({const_cast<char *>(field.data()), field.size()});
    }
    return journal_send != nullptr && journal_send(parts.data(), static_cast<int>(parts.size())) >= 0;
}

} // namespace bulkhead::os
