#include "cli/commands.h"
#include "cli/output.h"

using namespace bulkhead::cli;

namespace {

void add_all(Command &program) {
    for (const auto add : {add_run, add_check, add_doctor, add_learn, add_agent, add_status, add_reload, add_detach,
                           add_bind, add_unbind, add_project, add_denials, add_why, add_gateway, add_authorize,
                           add_export, add_migrate, add_verify}) {
        add(program);
    }
}

} // namespace

int main(int count, char **words) {
    try {
        const bool is_run = count > 1 && std::string_view(words[1]) == "run"; // whose start-up time counts
        const int status = Command::dispatch({words + 1, words + count}, is_run ? add_run : add_all);
        return fflush(stdout) == 0 ? status : report(bulkhead::fail_errno("cannot write the output").value(), failure);
    } catch (const std::exception &error) {
        return report({error.what()}, failure);
    }
}
