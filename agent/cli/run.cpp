#include "agent/cli/commands.h"
#include "agent/cli/output.h"
#include "agent/sandbox/launch.h"
#include "policy/text.h"

namespace bulkhead::cli {

int run(const sandbox::Options &options, std::vector<std::string> command) {
    if (const auto confined = sandbox::confine_self(options, notice); !confined) {
        return report(confined.error(), refused);
    }
    std::vector<char *> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string &word : command) {
        arguments.push_back(word.data());
    }
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    const int code = errno;
    return report(fail_with(code, "cannot execute {}", inert(command[0])).value(),
                  code == ENOENT ? not_found : cannot_execute);
}

} // namespace bulkhead::cli
