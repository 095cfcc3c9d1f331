// One denial, from the kernel's event to a line of the log.
#pragma once

#include "agent/audit/labels.h"

#include <chrono>

namespace bulkhead::audit {

// Empty text is written as null.
struct Denial {
    std::chrono::system_clock::time_point time;
    std::string node, project, owner_project;
    std::string_view reason, operation, layer;
    std::string path;
    bool partial = false;
    bool enforced = true;
    std::string rule;
    uint32_t pid = 0, uid = 0;
    std::string comm, exe, session;
};

Denial decode(const bh_event &event, std::string_view texts, const Labels &labels);

// Valid JSON in ASCII, whatever bytes the names hold. Ends in a newline.
std::string json_line(const Denial &denial);

} // namespace bulkhead::audit
