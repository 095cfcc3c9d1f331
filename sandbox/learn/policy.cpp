#include "sandbox/learn/policy.h"

#include "base/text.h"
#include "policy/decision/decide.h"
#include "policy/decision/patterns.h"
#include "policy/decision/presets.h"
#include "sandbox/learn/merge.h"

#include <algorithm>

namespace bulkhead::learn {
namespace {

using namespace policy;

constexpr size_t rules_per_list = 7;

struct Evidence {
    size_t count = 0;
    std::string example;
};
using Grants = PathMap<Evidence>;

bool can_be_written_down(std::string_view path) {
    return is_utf8(path) && path.find("${") == std::string_view::npos && trimmed(path) == path;
}

// Replaces all that lies beneath the path with the path itself.
void widen(Grants &grants, const std::string &path, Evidence evidence = {}) {
    const auto *above = nearest(grants, path);
    const std::string top = above != nullptr ? above->first : path;
    for (auto at = grants.lower_bound(top); at != grants.end() && at->first.starts_with(top);) {
        const bool is_taken = is_within(at->first, top);
        if (is_taken) {
            evidence = {evidence.count + at->second.count, at->second.example};
        }
        at = is_taken ? grants.erase(at) : std::next(at);
    }
    grants[top] = std::move(evidence);
}

struct Learner {
    const LearnOptions &options;
    const Usage &usage;

    [[nodiscard]] Verdict ask(const std::string &path) const {
        return decide({options.owners, options.mounts, {}}, options.subject, {Action::inspect, path});
    }

    [[nodiscard]] bool may_widen_to(std::string_view directory) const {
        const auto lies_there = [&](const std::string &path) { return is_within(path, directory); };
        return std::ranges::count(directory, '/') >= 2 && !lies_there(options.home) &&
               std::ranges::none_of(options.keys, lies_there) &&
               std::ranges::none_of(options.start_up_files, lies_there) &&
               std::ranges::none_of(usage.made, lies_there) && !options.owners.is_protected(directory);
    }

    [[nodiscard]] Grants shortened(Grants grants) const {
        std::set<std::string> paths;
        std::ranges::transform(grants, std::inserter(paths, paths.end()),
                               [](const auto &grant) { return grant.first; });
        for (const std::string &path :
             merged(paths, [&](std::string_view each) { return may_widen_to(each); }, rules_per_list)) {
            widen(grants, path);
        }
        return grants;
    }

    // Warns of each grant that holds some of the files, and lists under `narrower` those that exist and were not used.
    void protect(const Grants &grants, const std::vector<std::string> &files, const char *what, unsigned use,
                 Grants &narrower, std::vector<std::string> &notes) const {
        for (const auto &[path, unused] : grants) {
            std::vector<std::string> held;
            for (const std::string &file : files) {
                const bool is_there = options.exists(file);
                if (is_within(path, file) || (is_within(file, path) && (is_there || use == BH_WRITE))) {
                    held.push_back(quote(name_of(file)));
                }
                if (is_there && path != file && is_within(file, path) && can_be_written_down(file) &&
                    !any_within(usage.rights, file, [&](unsigned rights) { return (rights & use) != 0; })) {
                    narrower[file] = {1, file};
                }
            }
            if (!held.empty()) {
                options.warn(notes.emplace_back(
                    fmt::format("Check the grant of {}, which holds {}: {}", quote(path), what, joined(held, " "))));
            }
        }
    }
};

std::string list_text(Kind kind, const Grants &grants, const Entries &kept, const std::set<std::string> &made) {
    std::string text;
    for (const Entry &entry : kept) {
        text += entry.kind == kind && !grants.contains(entry.path)
                    ? fmt::format("    - {}\n", yaml_scalar(spelled(entry.path)))
                    : "";
    }
    for (const auto &[path, evidence] : grants) {
        std::string comment;
        if (made.contains(path)) {
            comment = "  # the command made it; it must exist when the sandbox starts";
        } else if (evidence.example != path) {
            comment = fmt::format("  # {}{}", quote(evidence.example.substr(path.size() + 1)),
                                  evidence.count > 1 ? fmt::format(" and {} more", evidence.count - 1) : "");
        }
        text += fmt::format("    - {}{}\n", yaml_scalar(path), comment);
    }
    return text.empty() ? "" : fmt::format("  {}:\n{}", kind_keys.at(static_cast<size_t>(kind)), text);
}

} // namespace

std::string learned_policy(const Usage &usage, const LearnOptions &options) {
    const Learner learner{options, usage};
    const RuleSet gpu = compile_rules(preset_entries("gpu"));
    std::vector<std::string> notes = usage.notes;
    Filesystem kept = options.kept;
    std::map<Kind, Grants> lists;
    for (const auto &[path, rights] : usage.rights) {
        const Verdict verdict = learner.ask(path);
        const unsigned missing =
            verdict.refuses() ? 0 : rights & ~verdict.standing.rights; // no rule overrides an owner
        std::string_view place = path;
        while (!can_be_written_down(place)) {
            place = parent_of(place);
        }
        if (missing == 0) {
            continue;
        }
        if ((missing & ~rights_at(gpu, path)) == 0) {
            std::erase(kept.presets, "gpu");
            kept.presets.emplace_back("gpu");
        } else if (place == "/") {
            notes.push_back(fmt::format("{} was used, and is left out: it would grant everything", quote(path)));
        } else if ((missing & BH_CONNECT) != 0) {
            lists[Kind::socket][std::string(place)] = {1, path};
        } else {
            widen(lists[(missing & BH_WRITE) != 0 ? Kind::read_write : Kind::read_only], std::string(place), {1, path});
        }
    }
    const Grants &writable = lists[Kind::read_write] = learner.shortened(lists[Kind::read_write]);
    const auto is_writable = [&](const std::string &path) {
        return nearest(writable, path) != nullptr || (learner.ask(path).standing.rights & BH_WRITE) != 0;
    };
    Grants &readable = lists[Kind::read_only];
    std::erase_if(readable, [&](const auto &grant) { return is_writable(grant.first); });
    readable = learner.shortened(readable);
    std::erase_if(kept.entries,
                  [&](const Entry &entry) { return entry.kind == Kind::read_only && writable.contains(entry.path); });
    learner.protect(writable, options.keys, "keys", BH_RIGHTS, lists[Kind::deny], notes);
    learner.protect(readable, options.keys, "keys", BH_RIGHTS, lists[Kind::deny], notes);
    learner.protect(writable, options.start_up_files, "the place of start-up files", BH_WRITE, readable, notes);
    for (const std::string &directory : usage.scratch) {
        if (!is_writable(directory)) {
            readable.erase(directory);
            lists[Kind::private_tmp][directory] = {1, directory};
        }
    }

    std::string text = fmt::format("# {}\n", options.title);
    for (const std::string &note : notes) {
        text += fmt::format("# {}\n", note);
    }
    text += fmt::format("filesystem_policy:\n  include: [{}]\n", joined(kept.presets, ", "));
    for (size_t index = 0; index < kind_keys.size(); index++) {
        text += list_text(static_cast<Kind>(index), lists[static_cast<Kind>(index)], kept.entries, usage.made);
    }
    return text;
}

} // namespace bulkhead::learn
