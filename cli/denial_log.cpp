#include "cli/denial_log.h"

#include "agent/audit/denial_json.h"
#include "base/fd.h"
#include "base/systemd.h"
#include "base/text.h"

#include <algorithm>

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
    return os::send_to_journal(fields);
}

} // namespace

size_t log_denials(std::span<const denials::Denial> denials) {
    if (static const bool is_journal = os::is_stdout_journal(); is_journal) {
        return std::ranges::count_if(denials, journal);
    }
    std::string lines;
    for (const denials::Denial &denial : denials) {
        lines += denials::json_line(denial);
    }
    return os::write_all(STDOUT_FILENO, lines) ? denials.size() : 0;
}

} // namespace bulkhead::cli
