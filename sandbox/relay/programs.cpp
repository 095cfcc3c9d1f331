#include "sandbox/relay/programs.h"

#include "base/processes.h"
#include "base/text.h"

#include <netinet/in.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

namespace bulkhead::relay {
namespace {

constexpr size_t max_ancestors = 64;

std::string link_of(pid_t pid, std::string_view name) {
    std::error_code gone;
    return std::filesystem::read_symlink(fmt::format("/proc/{}/{}", pid, name), gone);
}

std::vector<std::string> entries_of(const std::string &directory) {
    const auto opened = os::open_file(directory, O_RDONLY | O_DIRECTORY);
    return opened ? os::names_in(opened->get()).value_or(std::vector<std::string>()) : std::vector<std::string>();
}

// The newest come first, since a program most often connects soon after its start.
std::vector<pid_t> all_processes() {
    std::vector<pid_t> pids;
    for (const std::string &name : entries_of("/proc")) {
        if (const auto pid = to_integer<pid_t>(name)) {
            pids.push_back(*pid);
        }
    }
    std::ranges::sort(pids, std::greater());
    return pids;
}

pid_t parent_process(pid_t pid) {
    const std::string status = os::read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
    const std::vector<std::string> fields = split(status.substr(status.rfind(')') + 1), ' '); // after the name
    return fields.size() > 1 ? to_integer<pid_t>(fields[1]).value_or(0) : 0;
}

bool holds_socket(pid_t pid, ino_t inode) {
    const std::string wanted = fmt::format("socket:[{}]", inode);
    const std::vector<std::string> names = entries_of(fmt::format("/proc/{}/fd", pid));
    return std::ranges::any_of(names, [&](const std::string &fd) { return link_of(pid, "fd/" + fd) == wanted; });
}

// It holds a workload's socket while it connects that.
bool is_supervisor(pid_t pid) {
    return os::name_of_process(pid) == "bulkhead-super";
}

} // namespace

Processes::Processes(const os::Fd &network, os::Fd sockets, pid_t connector)
    : sockets_(std::move(sockets)), connector_(connector) {
    struct stat status{};
    fstat(network.get(), &status);
    network_ = fmt::format("net:[{}]", status.st_ino);
}

bool Processes::is_member(pid_t pid) const {
    return pid != connector_ && link_of(pid, "ns/net") == network_;
}

pid_t Processes::any_member() const {
    const std::vector<pid_t> pids = all_processes();
    const auto found = std::ranges::find_if(pids, [&](pid_t pid) { return is_member(pid); });
    return found == pids.end() ? 0 : *found;
}

ino_t Processes::inode_of(const sandbox::Flow &flow) {
    struct {
        nlmsghdr header;
        inet_diag_req_v2 body;
    } request{{.nlmsg_len = sizeof(request), .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
              {.sdiag_family = static_cast<uint8_t>(flow.source.ip.family()),
               .sdiag_protocol = static_cast<uint8_t>(flow.is_tcp ? IPPROTO_TCP : IPPROTO_UDP),
               .id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    // For UDP the kernel takes the two ends the other way round.
    const auto &[own, other] =
        flow.is_tcp ? std::pair(flow.source, flow.destination) : std::pair(flow.destination, flow.source);
    inet_diag_sockid &id = request.body.id;
    id.idiag_sport = htons(own.port);
    id.idiag_dport = htons(other.port);
    own.ip.raw().copy(reinterpret_cast<char *>(&id.idiag_src), sizeof(id.idiag_src));
    other.ip.raw().copy(reinterpret_cast<char *>(&id.idiag_dst), sizeof(id.idiag_dst));
    struct {
        nlmsghdr header;
        inet_diag_msg body;
    } reply{};
    const std::scoped_lock lock(mutex_);
    const bool is_answered =
        write(sockets_.get(), &request, sizeof(request)) > 0 && read(sockets_.get(), &reply, sizeof(reply)) > 0;
    return is_answered && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY ? reply.body.idiag_inode : 0;
}

Program Processes::program_of(const sandbox::Flow &flow) {
    const ino_t inode = inode_of(flow);
    const auto is_owner = [&](pid_t pid) { return is_member(pid) && holds_socket(pid, inode) && !is_supervisor(pid); };
    pid_t owner = last_found_;
    if (inode != 0 && !is_owner(owner)) {
        const std::vector<pid_t> pids = all_processes();
        const auto found = std::ranges::find_if(pids, is_owner);
        last_found_ = owner = found == pids.end() ? 0 : *found;
    }
    if (inode == 0 || owner == 0) {
        return {};
    }
    Program program{owner, os::name_of_process(owner)};
    for (pid_t pid = owner; program.paths.size() < max_ancestors && is_member(pid); pid = parent_process(pid)) {
        program.paths.push_back(link_of(pid, "exe"));
    }
    return program;
}

} // namespace bulkhead::relay
