#include "agent/daemon/denial_log.h"

#include "agent/audit/denial.h"

namespace bulkhead::daemon {

Result<std::jthread> start_denial_log(const kernel::Programs &programs, const audit::Labels &labels, LineWriter write,
                                      std::atomic<uint64_t> &unwritten_lines) {
    auto on_event = [&labels, &unwritten_lines, write = std::move(write)](const bh_event &event,
                                                                          std::string_view texts) {
        unwritten_lines += write(audit::json_line(audit::decode(event, texts, labels))) ? 0 : 1;
    };
    auto reader = TRY(kernel::EventReader::open(programs, std::move(on_event)));
    return std::jthread([reader = std::move(reader)](const std::stop_token &stop) {
        while (!stop.stop_requested()) {
            reader->poll(200);
        }
        reader->poll(0);
    });
}

} // namespace bulkhead::daemon
