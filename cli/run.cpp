#include "base/text.h"
#include "cli/folders.h"
#include "cli/output.h"
#include "sandbox/launch.h"

#include <algorithm>

namespace bulkhead::cli {

int run(const Arguments &arguments) {
    std::vector<std::string> command = arguments.command;
    if (command.empty()) {
        return report({"run needs a command after --"}, bad_input);
    }
    sandbox::Options options = arguments.run;
    options.config_directory = options.config_directory.empty() ? default_config_directory : options.config_directory;
    if (const auto confined = sandbox::confine_self(options, notice); !confined) {
        return report(confined.error(), refused);
    }
    std::vector<char *> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string &word) { return word.data(); });
    execvp(words[0], words.data());
    const int code = errno;
    return report(fail_with(code, "cannot execute {}", inert(command[0])).value(),
                  code == ENOENT ? not_found : cannot_execute);
}

} // namespace bulkhead::cli
