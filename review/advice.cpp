#include "review/advice.h"

#include "base/fd.h"
#include "base/text.h"
#include "sandbox/advice.h"
#include "sandbox/spec/home.h"
#include "site/resolve.h"

#include <algorithm>
#include <deque>

namespace bulkhead::review {
namespace {

// How far a directory is searched for keys and for users' directories.
constexpr size_t levels_searched = 3;
constexpr size_t names_searched = 5000;

const std::vector<std::string> &node_keys() {
    static const std::vector<std::string> paths = {"/etc/shadow",      "/etc/gshadow",     "/etc/munge",
                                                   "/etc/krb5.keytab", "/etc/ssl/private", "/etc/slurm/slurm.key"};
    return paths;
}

// Keys are known by their names wherever they lie, since users keep copies of their homes.
bool lies_in_keys(const std::string &path) {
    static const std::vector<std::string> names = sandbox::keys_in_home("/");
    const std::string closed = path + '/';
    return std::ranges::any_of(names, [&](const auto &name) { return closed.find(name + '/') != std::string::npos; }) ||
           std::ranges::any_of(node_keys(), [&](const auto &key) { return is_within(path, key); }) ||
           (path.starts_with("/etc/ssh/ssh_host_") && path.ends_with("_key")) ||
           starts_with_any(name_of(path), {"id_rsa", "id_ecdsa", "id_ed25519", "krb5cc_"});
}

bool is_temporary_directory(std::string_view path) {
    return path == "/tmp" || path == "/var/tmp" || path == "/dev/shm";
}

std::string with_name_replaced(const std::string &path, const std::string &name, std::string_view variable) {
    std::string text = replaced(path + '/', fmt::format("/{}/", name), fmt::format("/{}/", variable));
    text.pop_back();
    return name.empty() ? path : text;
}

} // namespace

const PathMap<People::Person> &Advisor::homes() {
    if (!homes_) {
        homes_.emplace();
        for (const People::Person user : people_.listed()) {
            const uid_t uid = user->credentials.uid;
            if (const auto home = normal_path(user->home);
                home && *home != "/" && (uid == 0 || People::is_ordinary(uid))) {
                homes_->emplace(site::resolve(*home).path, user);
            }
        }
    }
    return *homes_;
}

// The outermost that is a home, that has a user's name, or that a user has made in a sticky directory like /scratch.
std::optional<Advisor::Personal> Advisor::personal_directory_of(const std::string &path, People::Person asker) {
    const auto is_home_of = [](People::Person user, const std::string &place) {
        return user != nullptr && normal_path(user->home) && site::resolve(*normal_path(user->home)).path == place;
    };
    std::string place = "/";
    struct stat parent{};
    for (const std::string &name : split(path, '/')) {
        const bool is_top = place == "/";
        const bool is_sticky = (parent.st_mode & S_ISVTX) != 0;
        place = child_of(place, name);
        parent = site::status_of(place).value_or(decltype(parent)());
        const People::Person owner = People::is_ordinary(parent.st_uid) ? people_.with_id(parent.st_uid) : nullptr;
        const auto home = homes().find(place);
        People::Person named = is_top || to_integer<uid_t>(name) ? nullptr : people_.named(name);
        named = named != nullptr && (named == asker || People::is_ordinary(named->credentials.uid)) ? named : nullptr;
        for (const People::Person user : {asker, home != homes().end() ? home->second : nullptr, named, owner}) {
            if (is_home_of(user, place)) {
                return Personal{user, place, true};
            }
        }
        if (named != nullptr || (is_sticky && owner != nullptr)) {
            return Personal{named != nullptr ? named : owner, place};
        }
    }
    return std::nullopt;
}

bool Advisor::is_someones(const std::string &path, const struct stat &status, const struct stat &parent) {
    const bool has_owner = People::is_ordinary(status.st_uid);
    const People::Person owner = has_owner ? people_.with_id(status.st_uid) : nullptr;
    const People::Person named = S_ISDIR(status.st_mode) ? people_.known_as(std::string(name_of(path))) : nullptr;
    return (has_owner && (parent.st_mode & S_ISVTX) != 0) || (owner != nullptr && owner->home == path) ||
           (named != nullptr && People::is_ordinary(named->credentials.uid));
}

// A rule for a directory grants all that lies beneath it. Every program needs the temporary directories, though.
Result<> Advisor::check_contents(const std::string &directory, bool is_own) {
    const auto *home = is_own ? nullptr : first_within(homes(), directory, [](People::Person) { return true; });
    if (home != nullptr && !is_temporary_directory(directory)) {
        return fail("it holds users' homes, such as {}", quote(home->first));
    }
    if (std::ranges::any_of(node_keys(), [&](const std::string &key) { return is_within(key, directory); })) {
        return fail("it holds the node's keys");
    }
    size_t seen = 0;
    for (std::deque<std::string> waiting = {directory}; !waiting.empty() && !is_temporary_directory(directory);
         waiting.pop_front()) {
        const auto opened = os::open_file(waiting.front(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
        if (!opened && opened.error().code == EACCES && !is_own) { // as under root_squash
            return fail("{} cannot be searched for keys and users' own files", quote(waiting.front()));
        }
        struct stat parent{};
        if (!opened || fstat(opened->get(), &parent) != 0) {
            continue;
        }
        for (const std::string &name : os::names_in(opened->get()).value_or(std::vector<std::string>())) {
            const std::string path = child_of(waiting.front(), name);
            struct stat status{};
            if (seen++ >= names_searched) {
                return {};
            }
            if (fstatat(opened->get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
                continue;
            }
            if (lies_in_keys(path)) {
                return fail("it holds keys, such as {}", quote(path));
            }
            if (!is_own && is_someones(path, status, parent)) {
                return fail("it holds users' own files, such as {}", quote(path));
            }
            if (S_ISDIR(status.st_mode) && depth_below(directory, path) < levels_searched) {
                waiting.push_back(path);
            }
        }
    }
    return {};
}

Result<std::string> Advisor::rule_for(const std::string &path, bool writes, const Asker &asker) {
    if (path == "/") {
        return fail("it is every file");
    }
    if (!is_utf8(path) || path.find("${") != std::string::npos || trimmed(path) != path) {
        return fail("it has a name that a project's file cannot hold");
    }
    const bool is_root = asker.user != nullptr && asker.user->credentials.uid == 0;
    const auto personal = personal_directory_of(path, is_root ? nullptr : asker.user);
    if (personal && asker.user != nullptr && personal->user->credentials.uid != asker.user->credentials.uid) {
        return fail("it is {}'s", quote(personal->user->name));
    }
    const bool is_home = personal && personal->is_home;
    if (is_home && personal->directory == path) {
        return fail("it is a whole home, keys included");
    }
    if (lies_in_keys(path) || (is_home && sandbox::holds_keys(path, personal->directory))) {
        return fail("it holds keys");
    }
    if (is_home && writes && sandbox::holds_start_up_files(path, personal->directory)) {
        return fail("it holds start-up files, which programs outside would run");
    }
    const auto [contents, is_new] = contents_.try_emplace(path);
    TRY(contents->second = is_new ? check_contents(path, personal.has_value()) : contents->second);

    std::string rule = is_home ? rebased(path, personal->directory, "/${HOME}") : path;
    rule = with_name_replaced(personal ? with_name_replaced(rule, personal->user->name, "${USER}") : rule, asker.job,
                              "${JOB_ID}");
    if (personal && (asker.is_pod || personal->user->credentials.uid == 0)) {
        return fail("it is {}'s, and ${{HOME}} and ${{USER}} do not hold for {}", quote(personal->user->name),
                    asker.is_pod ? "a pod" : "root");
    }
    if (personal && rule == path) {
        return fail("it is {}'s, and has no name that ${{USER}} stands for", quote(personal->user->name));
    }
    return rule;
}

std::string allow_command(const std::string &project, const std::string &rule, bool writes) {
    return fmt::format("bulkhead project allow {} {}{}", project, sandbox::shell_word(policy::as_in_file(rule)),
                       writes ? " --rw" : "");
}

} // namespace bulkhead::review
