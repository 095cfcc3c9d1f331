#include "sandbox/learn/observer.h"

#include "base/text.h"
#include "site/resolve.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace bulkhead::learn {
namespace {

constexpr int max_interpreters = 4;

// The links in /proc/self/fd would lead to this process's descriptors, and not the command's.
bool goes_through_descriptor(const site::Resolved &place) {
    return std::ranges::any_of(place.links,
                               [](const std::string &link) {
                                   return link.starts_with("/proc/") && link.find("/fd/") != std::string::npos;
                               }) ||
           (place.path.starts_with("/proc/") && place.path.find("/fd/") != std::string::npos);
}

} // namespace

void Observer::need(std::string_view path, unsigned rights) {
    if (nearest(made_, path) == nullptr) {
        usage_.rights[std::string(path)] |= rights;
    }
}

void Observer::see_name(const std::string &path, bool is_new) {
    const std::string_view trimmed_path = std::string_view(path).substr(0, path.find_last_not_of('/') + 1);
    const size_t slash = trimmed_path.rfind('/');
    if (slash == std::string_view::npos) {
        return;
    }
    const site::Resolved directory = site::resolve(trimmed_path.substr(0, slash));
    const std::string name = child_of(directory.path, trimmed_path.substr(slash + 1));
    struct stat status{};
    if ((lstat(name.c_str(), &status) != 0) == is_new && !goes_through_descriptor(directory) &&
        access(directory.path.c_str(), W_OK) == 0) {
        if (!is_new && made_.contains(name)) {
            made_[name] = true;
        } else if (!is_new) {
            need(directory.path, BH_WRITE);
        } else if (nearest(made_, name) == nullptr) {
            made_[name] = false;
        }
    }
}

Usage Observer::usage(const std::string &home) const {
    Usage usage = usage_;
    for (const auto &[name, has_moved] : made_) {
        const std::string directory(parent_of(name));
        struct stat status{};
        const bool is_there = lstat(name.c_str(), &status) == 0;
        if (is_there && !has_moved && (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && directory == home))) {
            usage.rights[name] |= BH_WRITE;
            usage.made.insert(name);
        } else if (!is_there && (directory == "/tmp" || directory == "/var/tmp" || directory == "/dev/shm")) {
            usage.scratch.insert(directory);
        } else {
            usage.rights[directory] |= BH_WRITE;
        }
    }
    for (const std::string &cache : python_caches_) {
        if (nearest(made_, cache) == nullptr && access(cache.c_str(), R_OK) == 0) {
            usage.rights[cache] |= BH_READ;
        }
    }
    return usage;
}

// The kernel opens a script's interpreter itself.
void Observer::see_program(const std::string &path, int depth) {
    const site::Resolved place = site::resolve(path);
    struct stat status{};
    if (stat(place.path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || access(place.path.c_str(), X_OK) != 0) {
        return;
    }
    need(place.path, BH_READ | BH_EXECUTE);
    std::array<char, 256> line{};
    std::ifstream(place.path).getline(line.data(), line.size());
    if (const std::string_view first = line.data(); first.starts_with("#!") && depth < max_interpreters) {
        const std::string_view words = trimmed(first.substr(2));
        see_program(std::string(words.substr(0, words.find_first_of(" \t"))), depth + 1);
    }
}

void Observer::see(Use use, const std::string &path) {
    const site::Resolved place = site::resolve(path);
    if (goes_through_descriptor(place)) {
        return;
    }
    constexpr std::string_view cache = "/__pycache__/"; // Python does without writing there
    if (const size_t at = (place.path + "/").find(cache); at != std::string::npos) {
        python_caches_.insert(place.path.substr(0, at + cache.size() - 1));
    } else if (use == Use::execute) {
        see_program(path, 0);
    } else if (use == Use::create || use == Use::change_name) {
        see_name(path, use == Use::create);
    } else if (place.error != 0) {
        if (use == Use::open_or_create) {
            see_name(place.path, true);
        }
    } else if (use == Use::ask) { // in the sandbox, access(2) would say no
        if (struct stat status{}; stat(place.path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
                                  access(place.path.c_str(), R_OK) == 0) {
            need(place.path, BH_READ);
        }
    } else if (use == Use::connect) {
        need(place.path, BH_CONNECT);
    } else if (struct stat status{}; use == Use::read
                                         ? access(place.path.c_str(), R_OK) == 0
                                         : access(place.path.c_str(), W_OK) == 0 ||
                                               (stat(place.path.c_str(), &status) == 0 && status.st_uid == geteuid())) {
        need(place.path, use == Use::read ? BH_READ : BH_WRITE);
    }
}

} // namespace bulkhead::learn
