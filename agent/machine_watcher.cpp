#include "agent/machine_watcher.h"

#include "base/logins.h"
#include "base/text.h"
#include "plugins/slurm/configuration.h"

#include <algorithm>
#include <thread>

namespace bulkhead::daemon {
namespace {

constexpr auto look_interval = std::chrono::seconds(30);
constexpr auto look_timeout = std::chrono::seconds(2);
constexpr uint16_t dns_port = 53;

std::set<SocketAddress> name_servers() {
    std::set<SocketAddress> servers;
    for (std::string line : split(os::read_file("/etc/resolv.conf").value_or(""), '\n')) {
        std::ranges::replace_if(line, isspace, ' ');
        const std::vector<std::string> words = split(line.substr(0, line.find('%')), ' ');
        if (const auto address =
                words.size() >= 2 && words[0] == "nameserver" ? IpAddress::parse(words[1]) : std::nullopt) {
            servers.insert({*address, dns_port});
        }
    }
    return servers;
}

// That of PID 1, since the agent's pod has its own. As the kernel numbers devices.
uint32_t shm_device() {
    const os::Mount mount =
        os::mount_at(os::parse_mountinfo(os::read_file("/proc/1/mountinfo").value_or("")), "/dev/shm");
    const std::vector<std::string> numbers = split(mount.device, ':');
    return mount.type == "tmpfs" && mount.point != "/" && numbers.size() == 2
               ? to_integer<uint32_t>(numbers[0]).value_or(0) << 20 | to_integer<uint32_t>(numbers[1]).value_or(0)
               : 0;
}

} // namespace

MachineWatcher::Found MachineWatcher::look(const std::string &state_directory) {
    Found found{{.services = name_servers(), .shm_device = shm_device()}};
    found.unguarded_services = os::services_without_login_module("/etc/pam.d");
    const auto file = slurm::find_configuration();
    auto cluster = file ? slurm::read_cluster(*file) : slurm::Cluster();
    if (!cluster) {
        found.slurm_error = "Slurm's requests may go unchecked: " + cluster.error().message;
        return found;
    }
    found.facts.slurm_ports = cluster->request_ports;
    for (const auto &[host, port] : cluster->servers) {
        const std::vector<IpAddress> addresses = addresses_of(host);
        found.lacks_an_address |= addresses.empty();
        for (const IpAddress &address : addresses) {
            found.facts.services.insert({address, port});
        }
    }
    cluster->key_files.insert(cluster->key_files.begin(), child_of(state_directory, ticket_key_file));
    for (const std::string &key_file : cluster->key_files) {
        found.ticket_secret = found.ticket_secret.empty() ? os::read_file(key_file).value_or("") : found.ticket_secret;
    }
    return found;
}

void MachineWatcher::start_look() {
    if (!look_.valid()) {
        std::packaged_task<Found()> task(std::bind_front(look, state_directory_));
        look_ = task.get_future();
        last_look_ = std::chrono::steady_clock::now();
        std::thread(std::move(task)).detach();
    }
}

void MachineWatcher::take_look(std::chrono::milliseconds timeout) {
    if (!look_.valid() || look_.wait_for(timeout) != std::future_status::ready) {
        return;
    }
    Found found = look_.get();
    if (!found.slurm_error.empty()) { // the kernel keeps what it has
        found_.slurm_error = std::move(found.slurm_error);
        return;
    }
    if (found.lacks_an_address) { // the name service may be away
        found.facts.services.insert(found_.facts.services.begin(), found_.facts.services.end());
    }
    const auto written = kernel_.write(found.facts);
    kernel_error_ = written ? "" : written.error().message;
    tickets_.set_secret(std::exchange(found.ticket_secret, ""));
    found_ = std::move(found);
}

void MachineWatcher::on_tick() {
    take_look({});
    if (std::chrono::steady_clock::now() >= last_look_ + look_interval) {
        start_look();
    }
}

void MachineWatcher::refresh() {
    take_look({}); // which may have read the files before they changed
    if (!look_.valid()) {
        start_look();
        take_look(look_timeout);
    }
}

// Without a configuration of its own, a node gets Slurm's only once slurmd has started.
void MachineWatcher::expect_slurm() {
    if (found_.facts.slurm_ports.empty() && std::chrono::steady_clock::now() >= last_look_ + look_timeout) {
        refresh();
    }
}

void MachineWatcher::set_logins_guarded(bool is_guarded) {
    if (guards_logins_ == is_guarded) {
        return;
    }
    const std::string path = child_of(state_directory_, os::guarded_logins_file);
    Result<> told;
    if (is_guarded) {
        told = os::replace_file(path, "", 0600);
    } else if (unlink(path.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR && access(path.c_str(), F_OK) == 0) {
        told = fail_errno("cannot remove {}", quote(path));
    }
    guards_logins_ = told ? std::optional(is_guarded) : std::nullopt;
    logins_error_ = told ? "" : "the PAM module does not know whether logins are guarded: " + told.error().message;
}

std::vector<std::string> MachineWatcher::problems() const {
    std::vector<std::string> problems = {found_.slurm_error, kernel_error_, logins_error_};
    std::erase(problems, "");
    if (guards_logins_.value_or(false) && !found_.unguarded_services.empty()) {
        problems.push_back(
            fmt::format("logins through {} may go unguarded, since PAM does not load pam_bulkhead.so there; "
                        "see `man bulkhead-logins`",
                        joined(found_.unguarded_services, " and ")));
    }
    return problems;
}

} // namespace bulkhead::daemon
