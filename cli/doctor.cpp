#include "agent/control/client.h"
#include "agent/kernel/support.h"
#include "base/cgroups.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/landlock.h"
#include "sandbox/namespace.h"

#include <nlohmann/json.hpp>

namespace bulkhead::cli {
namespace {

struct DoctorOptions {
    bool json = false;
};

Result<std::string> try_agent() {
    const control::Status status = TRY(ask(control::StatusRequest()));
    return status.enforcing ? Result<std::string>("enforcing") : fail("{}", status.problems.at(0));
}

Result<std::string> try_bpf() {
    TRY(kernel::try_enforcing());
    return "the programs load, and refuse a forbidden open";
}

Result<std::string> try_landlock() {
    const int abi = TRY(sandbox::landlock_abi());
    TRY(sandbox::landlock_ruleset(abi, {}));
    return fmt::format("ABI {}{}{}", abi, abi < 3 ? "; cannot refuse truncate(2)" : "",
                       abi < 2 ? "; refuses every rename between directories" : "");
}

Result<std::string> try_mounts() {
    TRY(sandbox::try_mount_namespace());
    return "this user can mount in a namespace of its own";
}

Result<std::string> try_cgroups() {
    return "mounted at " + TRY(os::MountedCgroups::find(TRY(os::read_mounts()))).mount_point();
}

int doctor(const DoctorOptions &options) {
    const auto agent = try_agent();
    const auto bpf = agent ? Result<std::string>("the agent has passed its self-test") : try_bpf();
    const auto landlock = try_landlock();
    nlohmann::ordered_json object;
    std::vector<std::vector<std::string>> rows;
    for (const auto &[name, result] : {std::pair{"bpf", bpf},
                                       {"landlock", landlock},
                                       {"mounts", try_mounts()},
                                       {"cgroup2", try_cgroups()},
                                       {"agent", agent}}) {
        const std::string detail = result ? *result : result.error().message;
        object[name] = {{"available", result.has_value()}, {"detail", detail}};
        rows.push_back({name, result ? "available" : "not available", detail});
    }
    options.json ? print_json(object) : print_table(rows);
    return bpf || landlock ? success : failure;
}

} // namespace

void add_doctor(Command &program) {
    auto [command, options] = program.add("doctor", doctor, "Try what this machine supports");
    command.json(options.json);
}

} // namespace bulkhead::cli
