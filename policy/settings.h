// The format of agent.yaml.
#pragma once

#include "policy/project.h"

namespace bulkhead::policy {

struct Settings {
    std::string metrics_address = "127.0.0.1:9464";
    bool conceal = true;
    std::vector<std::string> partitioned;
    std::vector<std::string> guard;
    Selectors exempt;
};

Result<Settings> parse_settings(const Document &document);

} // namespace bulkhead::policy
