// Makes random calls in a tree, for test_differential.py. It compares each result with the model, and asks the C++
// decision about some too. It is a library so that it runs in the test's confined process.
#include "calls.h"
#include "decision.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <clocale>
#include <cstring>
#include <iostream>
#include <random>

namespace model {
namespace {

constexpr size_t max_names = 120;
constexpr size_t max_length = 900; // XFS's symlinks hold 1,024 bytes

struct Trial {
    const Call *call = nullptr;
    Question question;
    std::string link;     // the symlink that the call's path leads through, if any
    std::string spelled;  // that path
    std::string contents; // of a new symlink
    mode_t mode = 0755;
};

// As test_differential.py reads it.
struct Tally {
    std::array<int, 256> errors;
    int only_by_rules, also_by_unix, only_by_unix; // the refusals
    int audited, through_symlinks, decisions;
};

// Makes only calls that would succeed for root, so it keeps the whole tree.
struct Walk {
    Model rules;
    Decision decision; // none for a kind of subject that only the kernel has
    Tree tree;
    std::string source, seen_at; // the workload sees this part of the tree at that path
    std::string point;           // or there, in a container
    std::string private_directory;
    std::string avoided; // a name that is never made
    std::vector<std::string> names;
    bool has_own_mounts = false, has_modes = false, follows_symlinks = false, can_exchange = false;
    ptrdiff_t max_depth = 0;
    uid_t user = 0;
    std::mt19937_64 random{std::random_device()()}; // seeded by walk_run()

    [[nodiscard]] std::string beneath(const std::string &top, const std::string &path) const {
        return top + path.substr(source.size());
    }

    template <typename List> const auto &one_of(const List &list) {
        return *std::next(std::begin(list), static_cast<ptrdiff_t>(random() % std::size(list)));
    }

    std::string or_new_name(const std::string &path, bool is_new) {
        return is_new && tree.at(path).type == directory && std::ranges::count(path, '/') < max_depth
                   ? path + "/" + one_of(names)
                   : path;
    }

    std::string some_path(bool is_new) { return or_new_name(one_of(tree.names()).first, is_new); }

    // Relative, so that it leads somewhere for each subject, and elsewhere once it has moved.
    std::string contents_for(std::string_view link) {
        const std::string target = some_path(false);
        std::string contents;
        for (link = parent_of(link); !tree.is_top(link) && !is_within(parent_of(target), link);
             link = parent_of(link)) {
            contents += "../";
        }
        return target.size() > link.size() ? contents + target.substr(link.size() + 1) : "nowhere";
    }

    void choose_path(Trial &trial) {
        std::string &path = trial.question.path = trial.spelled = some_path(trial.call->takes == missing);
        const auto target =
            follows_symlinks && tree.at(path).type == symbolic && random() % 2 == 0 ? tree.follow(path) : std::nullopt;
        if (!target) {
            return;
        }
        const std::string beyond = or_new_name(one_of(tree.beneath(*target)), trial.call->takes == missing);
        if (beyond != *target || trial.call->follows_symlink()) {
            trial.link = std::exchange(path, beyond);
            trial.spelled += beyond.substr(target->size());
        }
    }

    [[nodiscard]] bool fits(const Trial &trial) const {
        const auto &[action, path, target, unused, is_private] = trial.question;
        const Inode &one = tree.at(path);
        if ((one.type & trial.call->takes) == 0 || action < Action::create) {
            return (one.type & trial.call->takes) != 0;
        }
        if (tree.is_top(path) || path == avoided || target == avoided ||
            std::max({path.size(), target.size(), trial.contents.size()}) > max_length) {
            return false;
        }
        if (action == Action::remove) {
            return tree.beneath(path).size() == 1;
        }
        if (action < Action::link) {
            return tree.names().size() < max_names;
        }
        // Between two links of one file, the kernel does nothing.
        const Inode &other = tree.at(target);
        if (is_within(path, target) || is_within(target, path) || &one == &other) {
            return false;
        }
        if (action == Action::rename) {
            return other.type == missing || ((one.type | other.type) & directory) == 0;
        }
        return action == Action::exchange ? other.type != missing
                                          : other.type == missing && tree.names().size() < max_names;
    }

    // No name moves between mounts, and no mount moves. utimes is decided without a mount (docs/threat-model.md).
    [[nodiscard]] bool suits_mounts(const Trial &trial) const {
        const auto &[action, path, target, unused, is_private] = trial.question;
        if (action < Action::remove) {
            return trial.call->make != set_times || !has_own_mounts;
        }
        return !tree.holds_mount(path) && (action == Action::remove ||
                                           (!tree.holds_mount(target) && tree.mount_of(path) == tree.mount_of(target)));
    }

    // The agent would follow a symlink on a declared path some seconds later, and the rules would then be others.
    [[nodiscard]] bool keeps_tree_sound(const Trial &trial) const {
        const auto &[action, path, target, unused, is_private] = trial.question;
        const auto may_move = [&](const std::string &from, const std::string &to) {
            return std::ranges::all_of(tree.beneath(from), [&](const std::string &name) {
                const std::string moved = to + name.substr(from.size());
                return moved.size() <= max_length && std::ranges::count(moved, '/') <= max_depth &&
                       (tree.at(name).type != symbolic || !rules.leads_to_declared(moved));
            });
        };
        if (action < Action::rename) {
            return action != Action::symlink || !rules.leads_to_declared(path);
        }
        return may_move(path, target) && (action != Action::exchange || may_move(target, path));
    }

    Trial draw() {
        while (true) {
            Trial trial{&calls.at(random() % (calls.size() - (can_exchange ? 0 : 1)))};
            auto &[action, path, target, moves_plain_files, is_private] = trial.question;
            action = trial.call->action;
            choose_path(trial);
            target = action >= Action::link ? some_path(random() % 4 != 0) : "";
            trial.contents = action == Action::symlink && tree.at(path).type == missing ? contents_for(path) : "";
            if (!fits(trial) || !suits_mounts(trial)) {
                continue;
            }
            moves_plain_files =
                tree.at(path).type == file && (action != Action::exchange || tree.at(target).type == file);
            is_private = tree.is_private(path);
            if (has_modes && !tree.is_top(path) && random() % 4 == 0) {
                trial.mode = one_of(std::array{0700U, 0555U, 0777U, 0711U, 0644U});
            }
            if (keeps_tree_sound(trial) || rules.refusal(trial.question) != 0) {
                return trial;
            }
        }
    }

    // Whether the test holds for any directory that the call's lookups pass.
    [[nodiscard]] bool any_passed(const Trial &trial, const auto &test) const {
        for (std::string_view path : {std::string_view(trial.question.path), std::string_view(trial.question.new_path),
                                      std::string_view(trial.link)}) {
            while (path.size() > source.size()) {
                path = parent_of(path);
                if (test(path)) {
                    return true;
                }
            }
        }
        return false;
    }

    [[nodiscard]] int refusal_by_rules(const Trial &trial) const {
        const bool is_hidden =
            (!trial.link.empty() && rules.refusal_to_follow(trial.link) != 0) ||
            any_passed(trial, [&](std::string_view path) { return rules.refusal_to_pass(path) != 0; });
        return is_hidden ? ENOENT : rules.refusal(trial.question);
    }

    [[nodiscard]] int refusal_by_unix(const Trial &trial) const {
        const auto &[action, path, target, unused, is_private] = trial.question;
        if (has_modes &&
            any_passed(trial, [&](std::string_view passed) { return !tree.permits(user, passed, X_OK); })) {
            return EACCES;
        }
        const bool is_owner = user == 0 || tree.at(path).owner == user;
        if (trial.call->make == set_mode) {
            return is_owner ? 0 : EPERM;
        }
        if (action == Action::link && !is_owner && !tree.permits(user, path, R_OK | W_OK)) {
            return EPERM; // fs.protected_hardlinks
        }
        const auto can_change = [&](const std::string &name) { return tree.permits(user, parent_of(name), W_OK); };
        // A directory that gets another parent has its ".." changed.
        const auto can_move = [&](const std::string &name) {
            return tree.at(name).type != directory || parent_of(path) == parent_of(target) ||
                   tree.permits(user, name, W_OK);
        };
        bool is_permitted = action == Action::link || can_change(path);
        if (action < Action::create) {
            is_permitted = tree.permits(user, path, trial.call->access) || (trial.call->make == set_times && is_owner);
        } else if (action >= Action::link) {
            is_permitted = is_permitted && can_change(target) && can_move(path) && can_move(target);
        }
        return is_permitted ? 0 : EACCES;
    }

    [[nodiscard]] int make(const Trial &trial) const {
        const std::string &top = point.empty() ? seen_at : point;
        const std::string path = beneath(top, trial.spelled);
        const std::string target =
            trial.question.action >= Action::link ? beneath(top, trial.question.new_path) : trial.contents;
        return trial.call->make({path.c_str(), target.c_str(), trial.mode}) == 0 ? 0 : errno;
    }

    [[nodiscard]] int ask_decision(Question question) const {
        question.path = beneath(seen_at, question.path);
        question.new_path = question.action >= Action::link ? beneath(seen_at, question.new_path) : "";
        return decision(question);
    }

    void apply(const Trial &trial) {
        const auto &[action, path, target, unused, is_private] = trial.question;
        if (trial.call->makes != missing) {
            tree.add(path, {trial.call->makes, user, 0755, trial.contents});
        } else if (trial.call->make == set_mode) {
            tree.set_mode(path, trial.mode);
        } else if (action == Action::remove) {
            tree.remove(path);
        } else if (action == Action::link) {
            tree.link(path, target);
        } else if (action >= Action::rename) {
            tree.rename(path, target, action == Action::exchange);
        }
    }
};

bool disagrees(const char *who, const Trial &trial, int actual, int expected) {
    std::cerr << who << " disagrees: " << trial.call->name << " '" << trial.question.path << "' '"
              << trial.question.new_path << "' through '" << trial.link << "': " << strerror(actual) << ", not "
              << strerror(expected) << '\n';
    return true;
}

// Where both Unix and the rules refuse a call, either may come first.
bool fails_step(Walk &walk, bool asks_decision, Tally &tally) {
    const Trial trial = walk.draw();
    const int by_rules = walk.refusal_by_rules(trial);
    const int by_unix = walk.refusal_by_unix(trial);
    const int actual = walk.make(trial);
    if (actual == 0 ? by_rules != 0 || by_unix != 0 : actual != by_rules && actual != by_unix) {
        return disagrees("the kernel", trial, actual, by_rules != 0 ? by_rules : by_unix);
    }
    if (asks_decision) {
        tally.decisions++;
        if (const int decided = walk.ask_decision(trial.question); decided != walk.rules.refusal(trial.question)) {
            return disagrees("the C++ decision", trial, decided, walk.rules.refusal(trial.question));
        }
    }
    if (actual == 0) {
        tally.audited += walk.rules.is_audited(trial.question) ? 1 : 0;
        walk.apply(trial);
    } else if (by_rules == 0) {
        tally.only_by_unix++;
    } else {
        (by_unix == 0 ? tally.only_by_rules : tally.also_by_unix)++;
    }
    tally.errors.at(actual)++;
    tally.through_symlinks += trial.link.empty() ? 0 : 1;
    return false;
}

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

} // namespace

// Call it unconfined, with the node's mounts.
extern "C" void walk_load(const char *text) {
    const InCLocale locale;
    const auto world = nlohmann::json::parse(text);
    current() = {.rules = Model(world.at("model")),
                 .decision = world.contains("decision") ? load_decision(world.at("decision")) : Decision(),
                 .source = world.at("source"),
                 .seen_at = world.at("seen_at"),
                 .private_directory = world.at("private"),
                 .avoided = world.at("avoided"),
                 .names = world.at("names"),
                 .has_own_mounts = world.at("has_own_mounts"),
                 .has_modes = world.at("has_modes"),
                 .follows_symlinks = world.at("follows_symlinks"),
                 .can_exchange = world.at("can_exchange"),
                 .max_depth = world.at("max_depth")};
}

// Call it unconfined, with the workload's mounts.
extern "C" void walk_scan() {
    Walk &walk = current();
    walk.tree.scan(walk.seen_at, walk.source, walk.private_directory);
}

// Call it in a container that has mounted the tree there.
extern "C" void walk_enter(const char *point) {
    current().point = point;
    enter_container(current().seen_at, point);
}

// Prints the first disagreement, and then returns 1. The C++ decision costs far more than a call, so it is asked about
// one in `period`.
extern "C" int walk_run(unsigned seed, int steps, int period, uid_t user, Tally *tally) {
    Walk &walk = current();
    const InCLocale locale;
    walk.random.seed(seed);
    walk.user = user;
    umask(022);
    for (int step = 0; step < steps; step++) {
        if (fails_step(walk, walk.decision && step % period == 0, *tally)) {
            return 1;
        }
    }
    return 0;
}

} // namespace model
