#include "review/changes.h"

#include "base/text.h"
#include "policy/decision/patterns.h"

#include <algorithm>

namespace bulkhead::review {
namespace {

constexpr size_t most_names_looked_up = 100;

const Project *project_named(const Judge &judge, const std::string &name) {
    const auto found = judge.config.projects.find(name);
    return found != judge.config.projects.end() ? &found->second : nullptr;
}

bool have_same_rules(const Entries &one, const Entries &other) {
    return std::ranges::equal(one, other, [](const Entry &first, const Entry &second) {
        return first.kind == second.kind && first.path == second.path;
    });
}

// What cannot be asked of the decision as a path.
std::set<std::string> terms_of(const Project &project, const Subject &subject) {
    std::set<std::string> terms = {"mode " + mode_name(project.mode)};
    for (const auto &[label, values] : {std::pair{"user", &project.users},
                                        {"group", &project.groups},
                                        {"cgroups", &project.match.cgroups},
                                        {"Slurm account", &project.match.slurm_accounts},
                                        {"object prefix", &project.object_prefixes}}) {
        for (const std::string &value : *values) {
            terms.insert(fmt::format("{} {}", label, quote(value)));
        }
    }
    for (const PodSelector &pods : project.match.kubernetes) {
        std::string text = "pods in namespace " + quote(pods.name_space);
        for (const auto &[key, value] : pods.labels) {
            text += fmt::format(" {}={}", quote(key), quote(value));
        }
        terms.insert(std::move(text));
    }
    for (const PortShare &share : project.network.shares) {
        for (const std::string &other : share.with) {
            terms.insert(fmt::format("port {} shared with {}", share.port, other));
        }
    }
    if (project.network.allow) {
        terms.insert("a limit on addresses");
    }
    for (const AllowedAddress &allowed : project.network.allow.value_or(std::vector<AllowedAddress>())) {
        terms.insert("connections to " + allowed.text());
    }
    for (const Entry &entry : project.recorded) {
        terms.insert("a record of accesses to " + quote(entry.path));
    }
    for (const View &view : project.views) {
        terms.insert(fmt::format("view of {} at {}", quote(view.source), quote(view.target)));
    }
    for (const std::string &preset : project.filesystem.presets) {
        terms.insert("preset " + preset);
    }
    for (const Entry &rule : project.written_filesystem().entries) {
        if (has_job_variable(rule.path) || rule.kind == Kind::private_tmp || rule.kind == Kind::socket) {
            terms.insert(
                fmt::format("{} {}", kind_keys.at(static_cast<size_t>(rule.kind)), quote(as_in_file(rule.path))));
        }
    }
    for (const auto &[path, rule] : *subject.project_rules) {
        if (is_pattern(path) && !rule.from_preset) {
            terms.insert(fmt::format("{} {}", describe_rule(path, rule), quote(spelled(path))));
        }
    }
    return terms;
}

// The workloads of a project that does not exist get nothing.
std::string access_text(const Judge &judge, const std::optional<Subject> &subject, const std::string &path) {
    if (!subject) {
        return "none";
    }
    const Access access = judge.access(*subject, path);
    std::vector<std::string> words;
    for (const auto &[word, outcome] : {std::pair{"read", access.read}, {"write", access.write}}) {
        if (outcome != Outcome::refused) {
            words.push_back(fmt::format("{}{}", word, outcome == Outcome::recorded ? " (recorded)" : ""));
        }
    }
    const auto lacks_execute = [](const auto &rule) { return (rule.second.rights & BH_EXECUTE) == 0; };
    if (access.read != Outcome::refused && std::ranges::any_of(*subject->project_rules, lacks_execute) &&
        outcome_of(decide(judge.node(), *subject, {Action::execute, path})) == Outcome::refused) {
        words.emplace_back("no execute");
    }
    return words.empty() ? "none" : joined(words, ", ");
}

// The roots and partitioned directories that come, go or change their project.
PathMap<bool> find_changed_owners(const Owners &before, const Owners &after) {
    PathMap<bool> paths;
    for (const auto &[one, other] : {std::pair{&before, &after}, {&after, &before}}) {
        for (const auto &[path, claim] : one->roots()) {
            const auto same = other->roots().find(path);
            if (same == other->roots().end() || same->second.project() != claim.project()) {
                paths[path] = true;
            }
        }
        for (const auto &[path, unused] : one->partitions()) {
            if (!other->partitions().contains(path)) {
                paths[child_of(path, "*")] = true; // stands for each child that no project owns
            }
        }
    }
    return paths;
}

// One project before and after. A side on which it does not exist is null.
struct Sides {
    const Project *was = nullptr, *now = nullptr;
    std::optional<Subject> first, second;

    void make_subjects(const Judge &before, const Judge &after, Subject (Judge::*make)(const Project &) const) {
        first = was != nullptr ? std::optional((before.*make)(*was)) : std::nullopt;
        second = now != nullptr ? std::optional((after.*make)(*now)) : std::nullopt;
    }
    [[nodiscard]] bool has_one_mode() const { return was != nullptr && now != nullptr && was->mode == now->mode; }
};

class Comparison {
  public:
    Comparison(const Judge &before, const Judge &after)
        : before_(before), after_(after), changed_owners_(find_changed_owners(before.site.owners, after.site.owners)) {}

    void add_project(const std::string &name) {
        Sides sides{project_named(before_, name), project_named(after_, name)};
        if (changed_owners_.empty() && has_same_terms(sides)) {
            return;
        }
        sides.make_subjects(before_, after_, &Judge::subject_without_presets);
        std::vector<Change> found = changed_terms(sides);
        PathMap<std::string> places = places_to_ask(sides);
        if (std::ranges::none_of(places, [&](const auto &place) { return meets_presets(sides, place.first); })) {
            add_presets(name, sides);
        } else {
            sides.first = sides.was != nullptr ? std::optional(before_.subject_of(*sides.was)) : std::nullopt;
            sides.second = sides.now != nullptr ? std::optional(after_.subject_of(*sides.now)) : std::nullopt;
            places = places_to_ask(sides);
        }
        std::ranges::move(changed_paths(sides, places), std::back_inserter(found));
        add_users_paths(sides, found);
        for (Change &change : found) {
            changes_[std::move(change)].push_back(name);
        }
    }

    Changes finish() {
        for (const auto &[key, group] : by_presets_) {
            for (const Change &change : group.changes) {
                std::ranges::copy(group.projects, std::back_inserter(changes_[change]));
            }
        }
        return std::move(changes_);
    }

  private:
    struct Group {
        std::vector<Change> changes;
        std::vector<std::string> projects;
    };
    using UsersPath = std::pair<People::Person, std::string>;
    using PresetsAndMode = std::optional<std::pair<std::vector<std::string>, Mode>>;

    [[nodiscard]] bool has_same_terms(const Sides &sides) const {
        if (sides.was == nullptr || sides.now == nullptr) {
            return false;
        }
        const Template *first = before_.config.template_of(*sides.was);
        const Template *second = after_.config.template_of(*sides.now);
        return sides.was->digest == sides.now->digest && (first == nullptr) == (second == nullptr) &&
               (first == nullptr || first->text == second->text) &&
               have_same_rules(before_.site.shares.with(sides.was->name), after_.site.shares.with(sides.now->name)) &&
               before_.site.resolutions.replaceable == after_.site.resolutions.replaceable;
    }

    [[nodiscard]] bool meets_presets(const Sides &sides, const std::string &path) const {
        const auto is_ruled = [](const std::optional<Subject> &side) {
            return side && side->project_rules->contains("/");
        };
        if (path == "/") {
            return is_ruled(sides.first) || is_ruled(sides.second);
        }
        return (sides.was != nullptr && before_.have_presets_a_say(*sides.was, path)) ||
               (sides.now != nullptr &&
                (sides.was == nullptr || sides.was->filesystem.presets != sides.now->filesystem.presets) &&
                after_.have_presets_a_say(*sides.now, path));
    }

    // Where they meet no other rule, the presets' paths change alike for all projects with those presets and modes.
    void add_presets(const std::string &name, const Sides &sides) {
        const auto key_of = [](const Project *project) {
            return project != nullptr ? PresetsAndMode({project->filesystem.presets, project->mode}) : std::nullopt;
        };
        const auto [group, is_new] = by_presets_.try_emplace({key_of(sides.was), key_of(sides.now)});
        if (is_new) {
            Sides alone{sides.was, sides.now};
            alone.make_subjects(before_, after_, &Judge::subject_of_presets);
            group->second.changes = changed_paths(alone, places_to_ask(alone));
            std::erase_if(group->second.changes, [](const Change &change) { return change.preset.empty(); });
        }
        group->second.projects.push_back(name);
    }

    // Where the rule, as it holds for some user, meets a change of owner.
    const std::vector<UsersPath> &users_paths_of(const Entry &rule) {
        const auto [paths, is_new] = users_paths_.try_emplace(rule.path);
        if (!is_new || changed_owners_.empty()) {
            return paths->second;
        }
        std::set<People::Person> users(people_.listed().begin(), people_.listed().end());
        for (const auto &[path, unused] :
             changed_owners_.size() <= most_names_looked_up ? changed_owners_ : PathMap<bool>()) {
            for (const std::string &name : split(path, '/')) { // which finds users that no name service lists
                users.insert(people_.named(name));
            }
        }
        users.erase(nullptr);
        for (const People::Person user : users) {
            for (const Entry &own : site::personal_entries({rule}, *user)) {
                const bool is_covered = nearest(changed_owners_, own.path) != nullptr ||
                                        changed_owners_.contains(child_of(parent_of(own.path), "*"));
                const auto *inside = first_within(changed_owners_, own.path, std::identity());
                if (is_covered || inside != nullptr) {
                    paths->second.emplace_back(user, is_covered ? own.path : inside->first);
                }
            }
        }
        return paths->second;
    }

    void add_users_paths(const Sides &sides, std::vector<Change> &found) {
        const auto text_for = [](const Judge &judge, const Project &project, const UsersPath &own) {
            const Entries rules = site::personal_entries(project.job_entries, *own.first);
            return access_text(judge, judge.subject_of(project, site::grants_beside(judge.site, project, rules)),
                               own.second);
        };
        if (sides.was == nullptr || sides.now == nullptr) {
            return;
        }
        for (const Entry &rule : sides.was->job_entries) {
            for (const UsersPath &own : users_paths_of(rule)) {
                if (!people_.works_in(*own.first, *sides.was) &&
                    (sides.was->match.slurm_accounts.empty() || people_.knows_accounts())) {
                    continue;
                }
                Change change{Change::Of::path,
                              own.second,
                              text_for(before_, *sides.was, own),
                              text_for(after_, *sides.now, own),
                              "",
                              own.first->name};
                if (std::ranges::count(found, change) == 0) {
                    found.push_back(std::move(change));
                }
            }
        }
    }

    [[nodiscard]] std::vector<Change> changed_terms(const Sides &sides) const {
        std::vector<Change> found;
        if (has_same_terms(sides)) {
            return found;
        }
        const auto was = sides.first ? terms_of(*sides.was, *sides.first) : std::set<std::string>();
        const auto now = sides.second ? terms_of(*sides.now, *sides.second) : std::set<std::string>();
        std::vector<std::string> differing;
        std::ranges::set_symmetric_difference(was, now, std::back_inserter(differing));
        for (const std::string &term : differing) {
            const bool is_new = now.contains(term);
            found.push_back({Change::Of::term, term, is_new ? "no" : "yes", is_new ? "yes" : "no"});
        }
        // Rule 1 holds in every mode but audit.
        const auto text_for = [](const Project *project) {
            return project != nullptr && project->mode == Mode::audit ? "read (recorded), write (recorded)" : "none";
        };
        if (std::string_view(text_for(sides.was)) != text_for(sides.now)) {
            found.push_back(
                {Change::Of::other_roots, "other projects' roots", text_for(sides.was), text_for(sides.now)});
        }
        return found;
    }

    // Each path at which a verdict may have changed otherwise than at its parent, with the preset that names it.
    [[nodiscard]] PathMap<std::string> places_to_ask(const Sides &sides) const {
        static const RuleSet none;
        const RuleSet &first = sides.first ? *sides.first->project_rules : none;
        const RuleSet &second = sides.second ? *sides.second->project_rules : none;
        PathMap<std::string> places;
        for (const auto &[path, unused] : changed_owners_) {
            places.try_emplace(path);
        }
        if (!sides.has_one_mode()) {
            places.try_emplace("/");
        }
        const auto add = [&](std::string_view path, const Rule &rule) {
            places.try_emplace(std::string(place_of(path)),
                               rule.from_preset && rule.origin.starts_with("preset") ? rule.origin : "");
        };
        for (const auto &[one, other] : {std::pair{&first, &second}, {&second, &first}}) {
            for (const auto &[path, rule] : *one) {
                if (const auto same = other->find(path); same == other->end() || same->second.rights != rule.rights) {
                    add(path, rule);
                }
            }
        }
        for (const RuleSet *rules : {&first, &second}) {
            for (const auto &[path, rule] : *rules) {
                if (!is_pattern(path) && nearest(places, path) != nullptr) {
                    add(path, rule);
                }
            }
        }
        return places;
    }

    [[nodiscard]] std::vector<Change> changed_paths(const Sides &sides, const PathMap<std::string> &places) const {
        std::vector<Change> found;
        PathMap<std::pair<std::string, std::string>> reported;
        for (const auto &[path, preset] : places) {
            std::pair texts(access_text(before_, sides.first, path), access_text(after_, sides.second, path));
            const auto *above = nearest(reported, path);
            const bool is_root =
                before_.site.owners.roots().contains(path) || after_.site.owners.roots().contains(path);
            const bool changes_above = above != nullptr && above->second.first != above->second.second;
            if ((texts.first != texts.second || changes_above) &&
                (above == nullptr || above->second != texts || is_root)) {
                found.push_back({Change::Of::path, path, texts.first, texts.second, preset});
                reported.emplace(path, std::move(texts));
            }
        }
        return found;
    }

    const Judge &before_, &after_;
    PathMap<bool> changed_owners_;
    People people_;
    std::map<std::string, std::vector<UsersPath>> users_paths_; // by the rule
    Changes changes_;
    std::map<std::pair<PresetsAndMode, PresetsAndMode>, Group> by_presets_;
};

} // namespace

Changes changes_between(const Judge &before, const Judge &after) {
    Comparison comparison(before, after);
    for (const auto &[name, project] : before.config.projects) {
        comparison.add_project(name);
    }
    for (const auto &[name, project] : after.config.projects) {
        if (!before.config.projects.contains(name)) {
            comparison.add_project(name);
        }
    }
    return comparison.finish();
}

void ChangedDenials::add(const denials::Denial &denial) {
    const auto was = before_.replay(denial, people_);
    const auto now = after_.replay(denial, people_);
    const Outcome outcome = now ? outcome_of(*now) : Outcome::refused;
    if (was && outcome_of(*was) != outcome) {
        counts_[{outcome, denial.project, denial.path_for_rules()}] += denial.count;
    }
}

} // namespace bulkhead::review
