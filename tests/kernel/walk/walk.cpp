// Makes random calls in a tree and compares each result with the C++ decision, for
// test_differential.py. It is a library so that it runs in the test's confined process.
#include "base/text.h"
#include "policy/decision/containers.h"
#include "policy/folder/job_rules.h"
#include "sandbox/own_rules.h"
#include "sandbox/preview.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstring>
#include <deque>
#include <filesystem>
#include <random>

namespace {

using namespace bulkhead;
using namespace bulkhead::policy;

enum Type : unsigned { missing = 1, file = 2, directory = 4, symbolic = 8, any = file | directory | symbolic };

int opening(const char *path, int flags) {
    const int fd = open(path, flags, 0755);
    return fd < 0 ? fd : close(fd);
}

int map_executable(const char *path, const char * /*target*/) {
    const int fd = open(path, O_RDONLY);
    void *memory = fd < 0 ? MAP_FAILED : mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (fd >= 0) {
        close(fd);
    }
    return memory == MAP_FAILED ? -1 : munmap(memory, 1);
}

int inspect(const char *path, const char * /*target*/) {
    struct stat status{};
    return lstat(path, &status);
}

int set_times(const char *path, const char * /*target*/) {
    return utimensat(AT_FDCWD, path, nullptr, 0);
}

struct Call {
    Action action;
    unsigned takes; // the Types that its path may have
    int (*make)(const char *path, const char *target);
    Type makes = missing;
};

constexpr std::array calls = {
    Call{Action::inspect, any, inspect},
    Call{Action::read, file | directory, [](auto *path, auto *) { return opening(path, O_RDONLY); }},
    Call{Action::write, file, [](auto *path, auto *) { return opening(path, O_WRONLY); }},
    Call{Action::write, file, [](auto *path, auto *) { return truncate(path, 3); }},
    Call{Action::write, file | directory, [](auto *path, auto *) { return chmod(path, 0755); }},
    Call{Action::write, file | directory, set_times},
    Call{Action::execute, file, map_executable},
    Call{Action::remove, file | symbolic, [](auto *path, auto *) { return unlink(path); }},
    Call{Action::remove, directory, [](auto *path, auto *) { return rmdir(path); }},
    Call{Action::create, missing, [](auto *path, auto *) { return opening(path, O_CREAT | O_WRONLY); }, file},
    Call{Action::create, missing, [](auto *path, auto *) { return mkdir(path, 0755); }, directory},
    Call{Action::symlink, missing, [](auto *path, auto *) { return symlink("nowhere", path); }, symbolic},
    Call{Action::link, file, link},
    Call{Action::rename, any, rename},
    Call{Action::exchange, any,
         [](auto *path, auto *target) { return renameat2(AT_FDCWD, path, AT_FDCWD, target, RENAME_EXCHANGE); }},
};

struct Trial {
    const Call *call = nullptr;
    Question question;
    int expected = 0; // the errno
    bool translates = true;
};

// Makes only calls that would succeed unconfined, so it keeps a model of the whole tree.
struct Walk {
    struct Node {
        Type type = missing;
        unsigned long inode = 0;
    };
    static constexpr size_t max_nodes = 120;
    static constexpr ptrdiff_t max_depth = 28;

    Owners owners;
    Mounts mounts;
    Subject subject;
    std::string top;
    std::vector<std::string> names;
    PathMap<Node> nodes;
    PathMap<bool> mount_points;
    std::string point; // where a container shows `top`
    Mounts container;
    unsigned long inodes = 0;
    std::mt19937_64 random{std::random_device()()}; // seeded by walk_run()

    [[nodiscard]] Node at(std::string_view path) const {
        const auto found = nodes.find(path);
        return found != nodes.end() ? found->second : Node();
    }

    [[nodiscard]] std::string seen(const std::string &path) const {
        return point.empty() || path.empty() ? path : rebased(path, top, point);
    }

    // Whether `why` would find the same question from the container's paths.
    [[nodiscard]] bool translates(const Question &question) const {
        const auto outside = outside_container({owners, mounts, {}}, subject, container,
                                               {question.action, seen(question.path), seen(question.new_path)});
        return outside && outside->path == question.path && outside->new_path == question.new_path;
    }

    std::string some_path(bool is_new) {
        const auto &[path, node] = *std::next(nodes.begin(), static_cast<ptrdiff_t>(random() % nodes.size()));
        const bool goes_on = is_new && node.type == directory && std::ranges::count(path, '/') < max_depth;
        return goes_on ? child_of(path, names[random() % names.size()]) : path;
    }

    [[nodiscard]] bool fits(const Call &call, const std::string &path, const std::string &target) const {
        const Node one = at(path);
        const Node other = at(target);
        if ((one.type & call.takes) == 0 || call.action < Action::create) {
            return (one.type & call.takes) != 0;
        }
        if (call.action == Action::remove) {
            return path != top && !any_within(nodes, path, [&](const Node &node) { return node.inode != one.inode; });
        }
        // Between two links of one file, the kernel does nothing.
        if (!target.empty() && (is_within(path, target) || is_within(target, path) || one.inode == other.inode)) {
            return false;
        }
        if (call.action == Action::rename) {
            return other.type == missing || ((one.type | other.type) & directory) == 0;
        }
        return call.action == Action::exchange ? other.type != missing
                                               : other.type == missing && nodes.size() < max_nodes;
    }

    // No name moves between mounts, and no mount moves. utimes is decided without a mount (docs/threat-model.md).
    [[nodiscard]] bool suits_mounts(const Call &call, const std::string &path, const std::string &target) const {
        const auto holds_mount = [&](const std::string &name) {
            return any_within(mount_points, name, std::identity());
        };
        if (call.action < Action::remove) {
            return call.make != set_times || !subject.mount_table;
        }
        return !holds_mount(path) && (target.empty() || (!holds_mount(target) &&
                                                         nearest(mount_points, path) == nearest(mount_points, target)));
    }

    [[nodiscard]] bool moves_plain_files(const Call &call, const std::string &path, const std::string &target) const {
        return at(path).type == file && (call.action != Action::exchange || at(target).type == file);
    }

    Trial new_trial(bool can_exchange) {
        while (true) {
            const Call &call = calls.at(random() % (calls.size() - (can_exchange ? 0 : 1)));
            const std::string path = some_path(call.takes == missing);
            const std::string target = call.action >= Action::link ? some_path(random() % 4 != 0) : "";
            if (fits(call, path, target) && suits_mounts(call, path, target)) {
                const Question question{.action = call.action,
                                        .path = path,
                                        .new_path = target,
                                        .moves_plain_files = moves_plain_files(call, path, target)};
                const Verdict verdict = decide({owners, mounts, {}}, subject, question);
                return {&call, question, verdict.is_enforced ? verdict.error() : 0,
                        point.empty() || translates(question)};
            }
        }
    }

    // Null if a few tries find none.
    const Trial *one_that_fits(const std::deque<Trial> &trials) {
        const auto has_directory = [&](const std::string &path) {
            return path.empty() || path == top || at(parent_of(path)).type == directory;
        };
        for (int tries = 0; tries < 16; tries++) {
            const Trial &trial = trials[random() % trials.size()];
            const std::string &path = trial.question.path;
            const std::string &target = trial.question.new_path;
            if (fits(*trial.call, path, target) && has_directory(path) && has_directory(target) &&
                trial.question.moves_plain_files == moves_plain_files(*trial.call, path, target)) {
                return &trial;
            }
        }
        return nullptr;
    }

    PathMap<Node> take(const std::string &from, const std::string &to) {
        PathMap<Node> moved;
        std::erase_if(nodes, [&](const auto &node) {
            return is_within(node.first, from) &&
                   moved.emplace(to + node.first.substr(from.size()), node.second).second;
        });
        return moved;
    }

    void apply(const Call &call, const std::string &path, const std::string &target) {
        if (call.makes != missing) {
            nodes[path] = {call.makes, ++inodes};
        } else if (call.action == Action::remove) {
            nodes.erase(path);
        } else if (call.action == Action::link) {
            nodes[target] = nodes.at(path);
        } else if (!target.empty()) {
            auto replaced = take(target, path);
            nodes.merge(take(path, target));
            if (call.action == Action::exchange) {
                nodes.merge(replaced);
            }
        }
    }
};

// As the program is, where a pattern's ? is one byte. Python is not.
struct InCLocale {
    locale_t before = uselocale(newlocale(LC_ALL_MASK, "C", nullptr));

    InCLocale() = default;
    InCLocale(const InCLocale &) = delete;
    InCLocale &operator=(const InCLocale &) = delete;
    ~InCLocale() { freelocale(uselocale(before)); }
};

Walk &current() {
    static Walk walk;
    return walk;
}

// As `why` finds it for a project and a policy, and the agent for a job and for nested sandboxes.
Result<Confinement> confinement_of(const Site &site, const Project &project, const nlohmann::json &world) {
    Confinement confinement;
    std::vector<Entries> policies;
    for (const std::string policy_file : world.at("policies")) {
        policies.push_back(TRY(sandbox::entries_of_policy({.policy_file = policy_file})));
    }
    if (world.at("mounts")) {
        control::ProjectInfo info = sandbox::describe_project(site, project);
        for (const auto &[path, unused] : site.owners.partitions()) {
            info.partitions.push_back(path);
        }
        confinement = TRY(sandbox::preview(info, policies.empty() ? std::nullopt : std::optional(policies.front())));
    }
    const auto on_disk = [&](const std::string &path) { return confinement.mounts.on_node(path); };
    for (size_t level = confinement.sandboxes.size(); level < policies.size(); level++) {
        confinement.sandboxes.push_back(TRY(sandbox::preview_nested(policies[level], on_disk)));
    }
    Entries granted;
    for (const auto &[key, kind] : {std::pair{"read_only", Kind::read_only}, {"read_write", Kind::read_write}}) {
        for (const std::string path : world.at("grants").value(key, nlohmann::json::array())) {
            granted.push_back({kind, path, "preset slurm", true});
        }
    }
    confinement.grants = TRY(job_rules(site, project, {}, granted));
    return confinement;
}

Result<> load(const nlohmann::json &world) {
    const Config config = TRY(load_config(world.at("config")));
    const Project &project = *TRY(config.find(world.at("project").get<std::string>()));
    Site site = TRY(resolve_site(config));
    Mounts mounts(TRY(os::read_mounts()));
    Subject subject = make_subject(site.terms_of(project), TRY(confinement_of(site, project, world)), mounts);
    current() = {std::move(site.owners), std::move(mounts), std::move(subject), world.at("top"), world.at("names")};
    return {};
}

} // namespace

// Call it unconfined, with the node's mounts.
extern "C" int walk_load(const char *world) {
    const InCLocale locale;
    const auto loaded = load(nlohmann::json::parse(world));
    return loaded ? 0 : (fmt::print(stderr, "{}\n", loaded.error().message), 1);
}

// Call it unconfined, with the workload's mounts.
extern "C" void walk_scan() {
    Walk &walk = current();
    walk.nodes[walk.top] = {directory, ++walk.inodes};
    for (const auto &entry : std::filesystem::recursive_directory_iterator(walk.top)) {
        walk.nodes[entry.path()] = {entry.is_directory() ? directory : file, ++walk.inodes};
    }
    const std::vector<os::Mount> table = os::read_mounts().value();
    for (const os::Mount &mount : table) {
        walk.mount_points[mount.point] = true;
    }
}

// Call it in a container that has mounted the tree there.
extern "C" void walk_enter(const char *point) {
    current().point = point;
    current().container = Mounts(os::read_mounts().value());
}

// Counts results by errno in `tally`. Prints the first disagreement, and then returns 1. The decision costs far more
// than a call, so after each new one it may make `repeats` of the recent ones, which meet the tree as it is by then.
extern "C" int walk_run(int seed, int steps, int repeats, int can_exchange, int *tally) {
    constexpr size_t most_recent = 1024;
    Walk &walk = current();
    const InCLocale locale;
    walk.random.seed(seed);
    std::deque<Trial> recent;
    for (int step = 0; step < steps; step++) {
        const Trial *trial = step % (repeats + 1) != 0 ? walk.one_that_fits(recent) : nullptr;
        if (trial == nullptr) {
            recent.resize(std::min(recent.size(), most_recent));
            trial = &recent.emplace_front(walk.new_trial(can_exchange != 0));
        }
        const auto &[call, question, expected, translates] = *trial;
        const int actual =
            call->make(walk.seen(question.path).c_str(), walk.seen(question.new_path).c_str()) == 0 ? 0 : errno;
        if (actual != expected || !translates) {
            fmt::print(stderr, "call {} on {} {}: {}, not {}\n", call - calls.data(), question.path, question.new_path,
                       strerror(actual), strerror(expected));
            return 1;
        }
        if (actual == 0) {
            walk.apply(*call, question.path, question.new_path);
        }
        tally[actual]++;
    }
    return 0;
}
