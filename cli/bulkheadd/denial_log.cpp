#include "cli/bulkheadd/denial_log.h"

#include "base/fd.h"
#include "base/text.h"
#include "denials/denial_json.h"

#include <algorithm>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <sys/stat.h>
#include <systemd/sd-journal.h>

namespace bulkhead::cli {
namespace {

// The message is the JSON line, so that `denials --from` reads the journal's output too.
bool journal(const denials::Denial &denial) {
    std::vector<std::string> fields = {"MESSAGE=" + std::string(trimmed(denials::json_line(denial))),
                                       denial.reason == "cross_project" ? "PRIORITY=4" : "PRIORITY=5",
                                       "SYSLOG_IDENTIFIER=bulkhead", fmt::format("BULKHEAD_UID={}", denial.uid),
                                       fmt::format("BULKHEAD_ENFORCED={}", denial.enforced)};
    for (const auto &[name, member] : denials::text_fields) {
        std::string key = fmt::format("BULKHEAD_{}=", name);
        std::ranges::transform(key, key.begin(), toupper);
        if (!(denial.*member).empty()) {
            fields.push_back(key + denial.*member);
        }
    }
    std::vector<iovec> parts;
    std::ranges::transform(fields, std::back_inserter(parts),
                           [](std::string &field) { return iovec{field.data(), field.size()}; });
    return sd_journal_sendv(parts.data(), static_cast<int>(parts.size())) >= 0;
}

bool is_stdout_journal() {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status{};
    return stream != nullptr && fstat(STDOUT_FILENO, &status) == 0 &&
           stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

} // namespace

size_t log_denials(std::span<const denials::Denial> denials) {
    if (static const bool is_journal = is_stdout_journal(); is_journal) {
        return std::ranges::count_if(denials, journal);
    }
    std::string lines;
    for (const denials::Denial &denial : denials) {
        lines += denials::json_line(denial);
    }
    return os::write_all(STDOUT_FILENO, lines) ? denials.size() : 0;
}

} // namespace bulkhead::cli
