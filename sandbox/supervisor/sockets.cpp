// bind(2), which makes a name, and connect(2) where Landlock does not keep a workload from others' Unix sockets.
#include "base/text.h"
#include "sandbox/supervisor/lookup.h"
#include "sandbox/supervisor/state.h"

#include <linux/net.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <cstring>

namespace bulkhead::sandbox::supervisor {
namespace {

struct Address {
    sockaddr_storage bytes{};
    socklen_t size = 0;

    [[nodiscard]] const sockaddr *get() const { return reinterpret_cast<const sockaddr *>(&bytes); }
    [[nodiscard]] bool is_unix() const { return size >= sizeof(sa_family_t) && bytes.ss_family == AF_UNIX; }
    // An abstract one starts with a zero byte.
    [[nodiscard]] std::string unix_name() const {
        const std::string name(reinterpret_cast<const char *>(&bytes) + sizeof(sa_family_t),
                               size - sizeof(sa_family_t));
        return name.starts_with('\0') ? name : name.substr(0, name.find('\0'));
    }
    [[nodiscard]] bool is_path() const { return is_unix() && !unix_name().empty() && unix_name().front() != '\0'; }

    static Address of(const std::string &path) {
        Address address{.bytes = {AF_UNIX}, .size = static_cast<socklen_t>(sizeof(sa_family_t) + path.size())};
        path.copy(reinterpret_cast<char *>(&address.bytes) + sizeof(sa_family_t), sizeof(bytes) - sizeof(sa_family_t));
        return address;
    }
};

int option_of(const os::Fd &socket, int name) {
    int value = 0;
    socklen_t size = sizeof(value);
    getsockopt(socket.get(), SOL_SOCKET, name, &value, &size);
    return value;
}

// The errno with which a socket of that type connects to the file, or 0.
int try_connecting(const os::Fd &file, int type) {
    const os::Fd probe(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const Address address = Address::of(path_to(file));
    return connect(probe.get(), address.get(), address.size) == 0 ? 0 : errno;
}

// The name may lead to another's socket by now. A probe tells them apart, since the new socket does not listen yet.
void record_own_socket(const Call &call, const os::Fd &socket, const Lookup &lookup) {
    os::Fd file(openat(lookup.directory.get(), lookup.name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    const int type = option_of(socket, SO_TYPE);
    if (struct stat status{}; fstat(file.get(), &status) == 0 && S_ISSOCK(status.st_mode) &&
                              try_connecting(file, type) == (type == SOCK_DGRAM ? 0 : ECONNREFUSED)) {
        call.state.sockets.add(OwnSockets::key_of(status), socket, std::move(file));
    }
}

Result<Response> bind_to_path(Call &call, const os::Fd &socket, const Address &given) {
    call.begin_change();
    const Lookup lookup = TRY(look_up(call, AT_FDCWD, given.unix_name(), Last::name));
    if (lookup.file) {
        return error(EADDRINUSE);
    }
    TRY(call.check("mknod", policy::Action::create, lookup));
    // A socket keeps the text that it was bound with, and programs read that back.
    const Address address = lookup.is_via_proc ? Address::of(lookup.spelling()) : given;
    const os::Fd working_directory = TRY(call.task.open_path(AT_FDCWD));
    TRY(call.perform_creation([&] {
        const bool needs_directory = !address.unix_name().starts_with('/');
        if (needs_directory && fchdir((lookup.is_via_proc ? lookup.directory : working_directory).get()) != 0) {
            return -1;
        }
        const int result = bind(socket.get(), address.get(), address.size);
        const int code = errno;
        std::ignore = chdir("/"); // so that it keeps no filesystem busy
        errno = code;
        return result;
    }));
    if (call.state.plan.supervision.connections) {
        record_own_socket(call, socket, lookup);
    }
    return Response();
}

bool keeps_abstract_names(const Plan &plan) {
    return plan.supervision.connections && !plan.scopes.abstract_sockets;
}

Result<Response> bind_socket(Call &call, const os::Fd &socket, const Address &address) {
    if (option_of(socket, SO_DOMAIN) != AF_UNIX || !address.is_unix()) {
        return proceed();
    }
    if (address.is_path()) {
        return bind_to_path(call, socket, address);
    }
    if (!keeps_abstract_names(call.state.plan)) {
        return proceed();
    }
    TRY(checked(bind(socket.get(), address.get(), address.size)));
    Address bound{.size = sizeof(bound.bytes)}; // the kernel may have chosen it
    TRY(checked(getsockname(socket.get(), reinterpret_cast<sockaddr *>(&bound.bytes), &bound.size)));
    call.state.sockets.add(bound.unix_name(), socket);
    return Response();
}

Result<> check_connection(Call &call, const Lookup &lookup) {
    if (!S_ISSOCK(lookup.status.st_mode)) {
        return error(ECONNREFUSED);
    }
    if (call.state.sockets.is_open(OwnSockets::key_of(lookup.status))) {
        return {};
    }
    const std::vector<std::string> paths = TRY(paths_of(call, lookup));
    for (const std::string &path : paths) {
        const policy::Question question{policy::Action::connect, path};
        if (const policy::Verdict verdict = call.ask(question); verdict.refuses()) {
            // A program removes the file that an earlier run has left, once it learns that nobody listens.
            return try_connecting(lookup.file, SOCK_DGRAM) == ECONNREFUSED ? error(ECONNREFUSED)
                                                                           : call.refuse("connect", question, verdict);
        }
    }
    return paths.empty() ? error(ECONNREFUSED) : Result<>();
}

Result<Response> connect_socket(Call &call, const os::Fd &socket, Address address) {
    Lookup lookup;
    if (option_of(socket, SO_DOMAIN) == AF_UNIX && address.is_unix()) {
        if (address.is_path()) {
            lookup = TRY(look_up_file(call, AT_FDCWD, address.unix_name(), Last::follow));
            TRY(check_connection(call, lookup));
            address = Address::of(path_to(lookup.file));
        } else if (keeps_abstract_names(call.state.plan) && !call.state.sockets.is_open(address.unix_name())) {
            return error(ECONNREFUSED);
        }
    }
    const auto attempt = [&] { return connect(socket.get(), address.get(), address.size); };
    const bool may_wait = (fcntl(socket.get(), F_GETFL) & O_NONBLOCK) == 0;
    return Response{TRY(may_wait ? call.perform_blocking(attempt) : call.perform(attempt))};
}

} // namespace

std::string OwnSockets::key_of(const struct stat &file) {
    return fmt::format("{} {}", file.st_dev, file.st_ino);
}

void OwnSockets::add(std::string key, const os::Fd &socket, os::Fd file) {
    const std::scoped_lock lock(mutex_);
    if (!watcher_) {
        watcher_ = os::Fd(epoll_create1(EPOLL_CLOEXEC));
    }
    if (sockets_.size() >= next_sweep_) {
        forget_closed();
        next_sweep_ = 2 * sockets_.size() + 64;
    }
    epoll_event none{};
    if (struct stat status{};
        fstat(socket.get(), &status) == 0 && epoll_ctl(watcher_.get(), EPOLL_CTL_ADD, socket.get(), &none) == 0) {
        sockets_[std::move(key)] = {status.st_ino, std::move(file)};
    }
}

bool OwnSockets::is_open(const std::string &key) {
    const std::scoped_lock lock(mutex_);
    if (key.starts_with('\0') && sockets_.contains(key)) { // a file that is held cannot be bound again
        forget_closed();
    }
    return sockets_.contains(key);
}

void OwnSockets::forget_closed() {
    constexpr std::string_view label = " ino:";
    std::set<ino_t> open;
    for (const std::string &line :
         split(os::read_file(fmt::format("/proc/self/fdinfo/{}", watcher_.get())).value_or(""), '\n')) {
        if (const size_t at = line.find(label); line.starts_with("tfd:") && at != std::string::npos) {
            open.insert(strtoull(&line[at + label.size()], nullptr, 16));
        }
    }
    std::erase_if(sockets_, [&](const auto &each) { return !open.contains(each.second.socket); });
}

Result<Response> use_socket(Call &call) {
    if (call.operation == Operation::socket_call) {
        std::array<uint32_t, 3> given{};
        std::memcpy(given.data(), TRY(call.task.bytes(call.arguments[1], sizeof(given))).data(), sizeof(given));
        call.operation = call.number(0) == SYS_BIND ? Operation::bind : Operation::connect;
        call.arguments = {given[0], given[1], given[2]};
    }
    const os::Fd socket = TRY(call.task.descriptor(call.number(0)));
    Address address{.size = static_cast<socklen_t>(call.number(2))};
    if (address.size > sizeof(address.bytes)) {
        return error(EINVAL);
    }
    std::memcpy(&address.bytes, TRY(call.task.bytes(call.arguments[1], address.size)).data(), address.size);
    return call.operation == Operation::bind ? bind_socket(call, socket, address)
                                             : connect_socket(call, socket, address);
}

} // namespace bulkhead::sandbox::supervisor
