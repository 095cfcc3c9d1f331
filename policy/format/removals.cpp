#include "policy/format/removals.h"

#include "base/text.h"
#include "policy/decision/patterns.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

void add_terms(Terms &terms, std::string_view what, const std::vector<std::string> &values) {
    for (const std::string &value : values) {
        terms.emplace(what, value);
    }
}

void add_terms(Terms &terms, const Selectors &selectors) {
    add_terms(terms, "the cgroup", selectors.cgroups);
    add_terms(terms, "the account", selectors.slurm_accounts);
    for (const PodSelector &pods : selectors.kubernetes) {
        std::string text = pods.name_space;
        for (const auto &[key, value] : pods.labels) {
            text += fmt::format(",{}={}", key, value);
        }
        terms.emplace("the pods", text);
    }
}

Terms terms_of(const Settings &settings) {
    Terms terms = {{"unmatched_jobs", unmatched_choices().at(static_cast<size_t>(settings.unmatched_jobs))},
                   {"max_age", std::to_string(settings.retention.max_age.count())}, // a lower one deletes denials
                   {"max_size", std::to_string(settings.retention.max_size)},
                   {"the records' max_age", std::to_string(settings.record_retention.max_age.count())},
                   {"the records' max_size", std::to_string(settings.record_retention.max_size)}};
    if (settings.guards_logins) {
        terms.emplace("logins", "guarded");
    }
    add_terms(terms, "the partition", settings.partitioned);
    add_terms(terms, "the guard", settings.guard);
    add_terms(terms, settings.exempt);
    for (const auto &[name, count] : settings.snapshots) {
        terms.emplace("the snapshot directory", name);
    }
    return terms;
}

Terms hidden_roots_of(const Config &config) {
    Terms terms;
    for (const auto &[file, hidden] : config.hidden) {
        for (const Entry &root : hidden.roots) {
            terms.emplace("the root", root.path);
        }
    }
    return terms;
}

} // namespace

Terms terms_of(const Project &project) {
    Terms terms = {{"the mode", mode_name(project.mode)}, {"the presets", joined(project.filesystem.presets, ",")}};
    for (const Entry &root : project.roots) {
        terms.emplace("the root", root.path);
    }
    for (const Entry &entry : project.written_filesystem().entries) {
        terms.emplace(kind_keys.at(static_cast<size_t>(entry.kind)), spelled(entry.path));
    }
    for (const View &view : project.views) {
        terms.emplace("the view", view.source + ":" + view.target);
    }
    for (const Share &share : project.shares) {
        for (const std::string &reader : share.with) {
            terms.emplace("the share", share.path + ":" + reader);
        }
    }
    for (const Entry &entry : project.recorded) {
        terms.emplace("the recording of", entry.path);
    }
    for (const PortShare &share : project.network.shares) {
        for (const std::string &reader : share.with) {
            terms.emplace("the share", fmt::format("{}:{}", share.port, reader));
        }
    }
    if (project.network.allow) {
        terms.emplace("the limit", "network.allow");
        for (const AllowedAddress &allowed : *project.network.allow) {
            terms.emplace("the address", allowed.text());
        }
    }
    add_terms(terms, project.match);
    add_terms(terms, "the user", project.users);
    add_terms(terms, "the group", project.groups);
    add_terms(terms, "the prefix", project.object_prefixes);
    return terms;
}

std::vector<std::string> find_removals(const Config &before, const Config &after) {
    std::vector<std::string> removals;
    const auto compare = [&](const Terms &had, const Terms &has, const std::string &holder) {
        for (const auto &term : had) {
            if (!has.contains(term)) {
                removals.push_back(fmt::format("{} {} of {}", term.first, quote(term.second), holder));
            }
        }
    };
    for (const auto &[name, project] : before.projects) {
        const auto kept = after.projects.find(name);
        compare(terms_of(project), kept != after.projects.end() ? terms_of(kept->second) : Terms(), "project " + name);
    }
    compare(hidden_roots_of(before), hidden_roots_of(after), "the hidden ones");
    compare(terms_of(before.settings), terms_of(after.settings), "agent.yaml");
    std::ranges::stable_partition(removals, [](const std::string &text) { return text.starts_with("the root "); });
    return removals;
}

} // namespace bulkhead::policy
