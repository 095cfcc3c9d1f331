#include "sandbox/learn/hosts.h"

#include "base/text.h"
#include "sandbox/apply/namespace.h"
#include "sandbox/network/relay_process.h"
#include "sandbox/spec/network.h"

#include <fmt/ranges.h>
#include <sys/mman.h>

namespace bulkhead::learn {

Result<HostWatch> HostWatch::start() {
    policy::Network network;
    sandbox::allow_everything(network, "learn");
    TRY(sandbox::check_network_namespaces());
    HostWatch watch;
    watch.uses_ = os::Fd(memfd_create("uses", MFD_CLOEXEC));
    const auto relay = TRY(sandbox::RelayProcess::start(network));
    TRY(sandbox::enter_mount_namespace());
    const auto isolate = [&]() -> Result<> {
        TRY(relay.isolate(network));
        TRY(relay.hand(sandbox::Handing::uses, watch.uses_.get()));
        return relay.begin({});
    };
    const Result<> isolated = isolate();
    return isolated ? Result<HostWatch>(std::move(watch)) : fail_as(ENETDOWN, "{}", isolated.error().message);
}

std::string HostWatch::sections() const {
    const std::vector<std::string> lines =
        split(os::read_file(fmt::format("/proc/self/fd/{}", uses_.get())).value_or(""), '\n');
    std::string endpoints;
    std::set<uint16_t> loopback;
    for (const std::string &line : std::set(lines.begin(), lines.end())) {
        if (const auto used = policy::Destination::parse(line, 0); used && used->host == "localhost") {
            loopback.insert(used->port);
        } else if (used) {
            endpoints += fmt::format("      - {{host: {}, port: {}}}\n", yaml_scalar(used->host), used->port);
        }
    }
    const std::string policies =
        endpoints.empty()
            ? "network_policies: {}  # it has used no host\n"
            : fmt::format("network_policies:\n  learned:\n    endpoints:\n{}    binaries: [{{path: \"{}\"}}]\n",
                          endpoints, policy::any_program);
    return policies + (loopback.empty() ? "" : fmt::format("loopback: {{connect: [{}]}}\n", fmt::join(loopback, ", ")));
}

} // namespace bulkhead::learn
