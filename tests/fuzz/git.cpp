// The input as the settings that a workload has written: a key and a value on each line.
#include "base/text.h"
#include "sandbox/checkout/git_settings.h"
#include "tests/fuzz/targets.h"

namespace bulkhead::fuzz {

void try_git(const std::string &input) {
    std::vector<sandbox::GitSetting> settings;
    for (const std::string &line : split(input, '\n')) {
        const size_t end = std::min(line.find('='), line.size());
        settings.push_back({line.substr(0, end), line.substr(std::min(end + 1, line.size()))});
    }
    const sandbox::SettingsFile file{"/work/.git/modules/sub"};
    require(!forbidden_change(file, settings, settings));
    std::vector<sandbox::GitSetting> more = settings;
    more.push_back({"core.fsmonitor", input});
    require(forbidden_change(file, settings, more).has_value() && forbidden_change(file, more, settings).has_value());
}

} // namespace bulkhead::fuzz
