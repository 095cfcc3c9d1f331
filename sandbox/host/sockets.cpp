#include "sandbox/host/sockets.h"

#include "base/text.h"
#include "sandbox/host/host.h"

#include <sys/stat.h>

namespace bulkhead::sandbox {

std::vector<std::string> named_sockets(Sockets which) {
    constexpr size_t type_field = 4;
    std::set<std::string> names;
    if (const char *agent = getenv("SSH_AUTH_SOCK"); agent != nullptr && which == Sockets::all) {
        names.insert(agent); // which may be another network namespace's
    }
    for (const std::string &line : split(os::read_file("/proc/net/unix").value_or(""), '\n')) {
        if (const size_t start = line.find_first_of("/@"); start != std::string::npos && line[start - 1] == ' ') {
            const std::vector<std::string> fields = split(line.substr(0, start), ' ');
            if (which == Sockets::all || (fields.size() > type_field && fields[type_field] == "0002")) {
                names.insert(line.substr(start));
            }
        }
    }
    std::vector<std::string> sockets;
    for (const std::string &name : names) {
        if (std::string path = name.starts_with('/') ? site::resolve(name).path : "/"; type_on_disk(path) == S_IFSOCK) {
            sockets.push_back(std::move(path));
        }
    }
    return sockets;
}

} // namespace bulkhead::sandbox
