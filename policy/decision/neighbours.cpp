#include "policy/decision/neighbours.h"

#include "base/text.h"
#include "policy/decision/network.h"

#include <algorithm>

namespace bulkhead::policy {

Result<AllowedAddress> AllowedAddress::parse(std::string_view text) {
    text = trimmed(text);
    std::string_view hosts = text;
    AllowedAddress allowed;
    const size_t colon = text.rfind(':');
    if (colon != std::string_view::npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
        allowed.port = TRY(parse_port(text.substr(colon + 1)));
        hosts = trimmed(text.substr(0, colon));
    }
    const bool has_brackets = hosts.starts_with('[') && hosts.ends_with(']');
    const auto range = IpRange::parse(has_brackets ? hosts.substr(1, hosts.size() - 2) : hosts);
    if (!range) {
        return fail(R"({} is not like 10.20.0.0/16, "10.1.2.3:27000" or "[fd00::/64]:443"; the kernel knows no names)",
                    quote(text.substr(0, 100)));
    }
    allowed.range = *range;
    for (unsigned bit = range->bits; bit < 128; bit++) {
        allowed.range.base.bytes.at(bit / 8) &= ~(0x80U >> bit % 8);
    }
    if (allowed.range.base != range->base) { // either the address or the range may be meant
        return fail("{} has bits set beyond its prefix; write {} or {}", quote(text), range->base.text(),
                    allowed.range.text());
    }
    return allowed;
}

std::string AllowedAddress::text() const {
    std::string hosts = range.bits == 128 ? range.base.text() : range.text();
    if (port == 0) {
        return hosts;
    }
    return range.base.is_v4() ? fmt::format("{}:{}", hosts, port) : fmt::format("[{}]:{}", hosts, port);
}

bool AllowedAddress::covers(const SocketAddress &destination) const {
    return range.contains(destination.ip) && (port == 0 || port == destination.port);
}

std::string address_text(const SocketAddress &address) {
    return AllowedAddress{{address.ip}, address.port}.text();
}

std::string neighbour_remedy(std::string_view operation, const std::string &place, const std::string &project) {
    if (operation == "connect" && !place.empty() && !place.starts_with('/')) {
        return fmt::format("its owner can share the port, with `shares: [{{port: {}, with: [{}]}}]`",
                           place.substr(place.rfind(':') + 1), project.empty() ? R"("*")" : project);
    }
    return operation == "ipc" || place.starts_with("/dev/shm/") || place.starts_with("/proc/")
               ? "no rule can allow it: another project's workload has made it"
               : "";
}

Explanation explain_use(const Neighbour &asker, const Possession &thing, const std::string &place,
                        std::span<const PortShare> shares) {
    Explanation answer{.project = asker.project, .path = place};
    const auto names_asker = [&](const PortShare &share) {
        return std::ranges::any_of(
            share.with, [&](const std::string &name) { return name == every_project || name == asker.project; });
    };
    if (thing.project.empty()) {
        answer.rules = {"no project owns it"};
    } else if (thing.project == asker.project) {
        answer.rules = {"it is the project's own"};
    } else if (asker.login && asker.login == thing.user) {
        answer.rules = {"it is the user's own"};
    } else if (const auto share = std::ranges::find_if(shares, names_asker); share != shares.end()) {
        answer.rules = {share->origin.text()};
    } else {
        answer.allowed = false;
        answer.enforced = asker.mode != Mode::audit;
        answer.reason = reason_name(BH_CROSS_PROJECT);
        answer.owner_project = thing.project;
        answer.remedy = neighbour_remedy(place.starts_with('/') ? "ipc" : "connect", place, asker.project);
    }
    return answer;
}

Explanation explain_address(const Neighbour &asker, const ProjectNetwork &network, const SocketAddress &destination,
                            bool is_service) {
    Explanation answer{.project = asker.project, .path = address_text(destination)};
    if (!network.allow) {
        answer.rules = {"the network is open"};
        return answer;
    }
    const auto listed =
        std::ranges::find_if(*network.allow, [&](const AllowedAddress &each) { return each.covers(destination); });
    if (listed != network.allow->end()) {
        answer.rules = {listed->origin.text()};
    } else if (is_service) {
        answer.rules = {"every project reaches the name servers and Slurm, and a job its own nodes"};
    } else {
        answer.allowed = false;
        answer.enforced = asker.mode == Mode::enforce;
        answer.reason = reason_name(BH_UNLISTED_ADDRESS);
        answer.rules = {network.origin.text()};
        answer.remedy = remedy(answer.reason, "connect", answer.path, "", "the project's file");
    }
    return answer;
}

} // namespace bulkhead::policy
