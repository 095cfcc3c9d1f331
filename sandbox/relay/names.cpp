#include "sandbox/relay/names.h"

#include "base/text.h"
#include "sandbox/network/namespace.h"
#include "sandbox/relay/packets.h"

#include <arpa/nameser.h>
#include <resolv.h>

#include <fstream>
#include <sstream>

namespace bulkhead::relay {
namespace {

constexpr size_t max_names = 1 << 15;

// The number of the name is in the last two bytes.
const IpRange &placeholders(int family) {
    static const IpRange four = *IpRange::parse("198.19.0.0/16");
    static const IpRange six = *IpRange::parse("fd62:756d::/112");
    return family == AF_INET ? four : six;
}

// The resolver tries these after a name, and with a high `ndots` before it tries the name alone.
const std::vector<std::string> &search_suffixes() {
    static const std::vector<std::string> suffixes = [] {
        std::vector<std::string> found;
        struct __res_state state{};
        for (size_t index = 0; (index != 0 || res_ninit(&state) == 0) && state.dnsrch[index] != nullptr; index++) {
            found.push_back("." + policy::normal_host(state.dnsrch[index]).value_or("."));
        }
        res_nclose(&state);
        return found;
    }();
    return suffixes;
}

std::string own_host_name() {
    std::array<char, NS_MAXDNAME> name{};
    gethostname(name.data(), name.size() - 1);
    return in_lower_case(name.data());
}

std::vector<std::string> names_in_hosts_file(const IpAddress &address) {
    std::vector<std::string> names;
    std::ifstream file("/etc/hosts");
    for (std::string line; std::getline(file, line);) {
        std::istringstream words(line.substr(0, line.find('#')));
        if (std::string word; words >> word && IpAddress::parse(word) == address) {
            while (words >> word) {
                names.push_back(in_lower_case(word));
            }
        }
    }
    return names;
}

std::string two_bytes(size_t number) {
    return {static_cast<char>(number >> 8), static_cast<char>(number)};
}

} // namespace

std::optional<IpAddress> Names::address_for(std::string name, int family) {
    for (const std::string &suffix : search_suffixes()) {
        if (const std::string typed = name.substr(0, name.ends_with(suffix) ? name.size() - suffix.size() : 0);
            !typed.empty() && network_.lists_host(typed) && !network_.lists_host(name)) {
            name = typed;
        }
    }
    if (name == "localhost" || name.ends_with(".localhost")) {
        return loopback_address(family);
    }
    if (!network_.lists_host(name) && name == own_host_name()) {
        return sandbox::sandbox_address(family);
    }
    if (!network_.lists_host(name) && family == AF_INET6) { // one refusal is enough
        return std::nullopt;
    }
    const std::scoped_lock lock(mutex_);
    const auto [place, is_new] = numbers_.try_emplace(name, count_ % max_names);
    if (is_new && count_++ < max_names) {
        names_.push_back(name);
    } else if (is_new) {
        numbers_.erase(std::exchange(names_[place->second], name));
    }
    IpAddress address = placeholders(family).base;
    std::ranges::copy(two_bytes(place->second + 1), address.bytes.end() - 2);
    return address;
}

std::string Names::answer(std::string_view query) {
    constexpr uint32_t reply_and_opcode = 0xf800;
    constexpr uint32_t recursive_reply = 0x8180;
    if (query.size() < NS_HFIXEDSZ || (number_at(query, 2, 2) & reply_and_opcode) != 0 || number_at(query, 4, 2) != 1) {
        return "";
    }
    const auto *start = reinterpret_cast<const unsigned char *>(query.data());
    std::array<char, NS_MAXDNAME> text{};
    const int name_size = dn_expand(start, start + query.size(), start + NS_HFIXEDSZ, text.data(), text.size());
    const size_t question_size = static_cast<size_t>(name_size) + NS_QFIXEDSZ;
    if (name_size < 0 || NS_HFIXEDSZ + question_size > query.size()) {
        return "";
    }
    const uint32_t type = number_at(query, NS_HFIXEDSZ + name_size, 2);
    const auto name = policy::normal_host(text.data());
    const bool exists = name && !IpAddress::parse(*name) && type != ns_t_ptr;
    const auto address = exists && (type == ns_t_a || type == ns_t_aaaa)
                             ? address_for(*name, type == ns_t_a ? AF_INET : AF_INET6)
                             : std::nullopt;
    std::string reply(query.substr(0, 2));
    for (const size_t field :
         {recursive_reply | (exists ? ns_r_noerror : ns_r_nxdomain), 1U, address ? 1U : 0U, 0U, 0U}) {
        reply += two_bytes(field);
    }
    reply += query.substr(NS_HFIXEDSZ, question_size);
    if (address) {
        constexpr size_t the_questions_name = 0xc000 | NS_HFIXEDSZ;
        constexpr size_t seconds_to_live = 60;
        for (const size_t field : std::initializer_list<size_t>{the_questions_name, type, ns_c_in, 0, seconds_to_live,
                                                                address->raw().size()}) {
            reply += two_bytes(field);
        }
        reply += address->raw();
    }
    return reply;
}

std::vector<std::string> Names::hosts_at(const IpAddress &address) const {
    if (const std::scoped_lock lock(mutex_); placeholders(address.family()).contains(address)) {
        if (const size_t number = number_at(address.raw(), address.raw().size() - 2, 2) - 1; number < names_.size()) {
            return {names_[number]};
        }
    }
    std::vector<std::string> hosts = names_in_hosts_file(address);
    hosts.insert(hosts.begin(), address.text());
    return hosts;
}

// The control message names the address that was asked. Sent back, it makes that the reply's source.
void serve_names(Names &names, const os::Fd &socket) {
    while (true) {
        std::array<char, NS_PACKETSZ> query{};
        alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in6_pktinfo))> control{};
        sockaddr_storage peer{};
        iovec data{query.data(), query.size()};
        msghdr header{&peer, sizeof(peer), &data, 1, control.data(), control.size()};
        const ssize_t size = recvmsg(socket.get(), &header, 0);
        if (std::string reply = size > 0 ? names.answer({query.data(), static_cast<size_t>(size)}) : "";
            !reply.empty()) {
            data = {reply.data(), reply.size()};
            sendmsg(socket.get(), &header, MSG_DONTWAIT);
        }
    }
}

} // namespace bulkhead::relay
