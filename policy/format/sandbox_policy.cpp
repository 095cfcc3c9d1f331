#include "policy/format/sandbox_policy.h"

#include "base/text.h"
#include "policy/decision/patterns.h"
#include "policy/decision/presets.h"
#include "policy/format/environment.h"
#include "policy/format/network.h"

#include <set>

namespace bulkhead::policy {
namespace {

constexpr size_t max_from_braces = 4096;

Result<std::string> parse_identity(const Field &field) {
    if (!field.is_written()) {
        return "";
    }
    std::string name = TRY(field.text());
    if (name == "root" || name.find_first_not_of('0') == std::string::npos) {
        return field.error("a sandbox cannot ask to be root");
    }
    return name;
}

Result<mode_t> parse_umask(const Field &field) {
    const std::string text = TRY(field.text());
    const auto mask = to_integer<mode_t>(text.substr(text.starts_with("0o") ? 2 : 0), 8);
    if (!mask || *mask > 0777) {
        return field.error(fmt::format("{} is not an octal mask from 000 to 777", quote(text)));
    }
    return *mask;
}

Result<> parse_process(const Field &section, SandboxPolicy &policy) {
    TRY(section.has_only({"run_as_user", "run_as_group", "umask", "pid_namespace", "arguments"}));
    policy.has_pid_namespace = TRY(section["pid_namespace"].flag(false));
    policy.arguments = TRY(section["arguments"].texts());
    policy.user = TRY(parse_identity(section["run_as_user"]));
    policy.user_origin = section[policy.user.empty() ? "run_as_group" : "run_as_user"].origin().text();
    policy.group = TRY(parse_identity(section["run_as_group"]));
    if (section["umask"].is_written()) {
        policy.umask = TRY(parse_umask(section["umask"]));
    }
    return {};
}

Result<> parse_home(const Field &section, SandboxPolicy &policy) {
    TRY(section.has_only({"files"}));
    policy.has_own_home = section.is_written();
    for (const auto &[name, field] : TRY(section["files"].pairs())) {
        const auto path = normal_path("/" + name);
        if (!path || *path == "/" || starts_with_any(name, {"/", "~", "$"})) {
            return field.error(fmt::format("{} is not a path within the home, such as .tool/config", quote(name)));
        }
        policy.home_files[path->substr(1)] = TRY(field.text());
    }
    return {};
}

Result<> check_exception(const Entry &exception, const Entries &entries) {
    const Pattern lifted = Pattern::of(exception.path);
    for (const Entry &entry : entries) {
        if (entry.kind == Kind::except || entry.from_preset || !is_pattern(entry.path) ||
            !is_within(place_of(entry.path), lifted.directory)) {
            continue;
        }
        const Pattern pattern = Pattern::of(entry.path);
        if ((pattern.first == lifted.first && pattern.last == lifted.last) ||
            lifted.excepted_names(pattern.directory) != 0) {
            return fail("{}: except {} leaves nothing of {} {} at {}; remove one of them", exception.origin,
                        quote(spelled(exception.path)), kind_keys.at(static_cast<size_t>(entry.kind)),
                        quote(spelled(entry.path)), entry.origin);
        }
    }
    return {};
}

Result<> check_patterns(const Entries &entries) {
    size_t count = 0;
    std::set<std::pair<std::string_view, bool>> directories; // exceptions have an automaton of their own
    for (const Entry &entry : entries) {
        if (!is_pattern(entry.path)) {
            continue;
        }
        if (entry.kind != Kind::deny && entry.kind != Kind::read_only && entry.kind != Kind::no_execute &&
            entry.kind != Kind::except) {
            return fail("{}: {} is a pattern, which can only take rights away, under deny, read_only or no_execute",
                        entry.origin, quote(spelled(entry.path)));
        }
        directories.emplace(place_of(entry.path), entry.kind == Kind::except);
        if (++count > max_patterns || directories.size() > BH_PATTERN_DIRECTORIES) {
            return fail("{}: the limit is {} patterns, in {} directories", entry.origin, max_patterns,
                        int{BH_PATTERN_DIRECTORIES});
        }
    }
    for (const Entry &entry : entries) {
        if (entry.kind == Kind::except && is_pattern(entry.path)) {
            TRY(check_exception(entry, entries));
        }
    }
    return {};
}

// `project` commands move and remove an item as a whole, so a project's item names one place.
Result<Entries> entries_in_one_place(const Field &item, Kind kind) {
    Entries entries = TRY(item.entries(kind));
    for (const Entry &entry : entries) {
        if (place_of(entry.path) != place_of(entries.front().path)) {
            return item.error(fmt::format("a project takes braces only after /**/; give {} and {} a list item each",
                                          quote(spelled(entries.front().path)), quote(spelled(entry.path))));
        }
    }
    return entries;
}

Result<Entries> entries_of_item(const Field &item, Kind kind, Strictness strictness, std::vector<std::string> &flaws) {
    if (strictness == Strictness::literal) {
        return kind == Kind::except ? Result<Entries>(item.error("it cannot be taken literally"))
                                    : Entries{TRY(item.literal_entry(kind))};
    }
    auto entries = strictness == Strictness::strict ? item.entries(kind) : entries_in_one_place(item, kind);
    if (!entries && strictness == Strictness::lenient && kind != Kind::except) {
        if (const auto literal = item.literal_entry(kind)) {
            flaws.push_back(entries.error().message + "; until then it is taken literally");
            return Entries{*literal};
        }
    }
    return entries;
}

} // namespace

bool Filesystem::includes(std::string_view preset) const {
    return std::ranges::find(presets, preset) != presets.end();
}

Entries Filesystem::with_presets() const {
    Entries all = entries;
    for (const auto &name : presets) {
        std::ranges::move(preset_entries(name), std::back_inserter(all));
    }
    // A preset's private directory would hide what another rule shows there, or show what it denies.
    std::set<std::string> overridden;
    for (const Entry &own : all) {
        if (own.from_preset && own.kind == Kind::private_tmp && std::ranges::any_of(all, [&](const Entry &other) {
                return other.kind == Kind::deny ? is_within(own.path, other.path)
                                                : other.path == own.path && other.kind <= Kind::read_write;
            })) {
            overridden.insert(own.path);
        }
    }
    std::erase_if(all, [&](const Entry &entry) {
        return entry.from_preset && entry.kind == Kind::private_tmp && overridden.contains(entry.path);
    });
    return all;
}

void SandboxPolicy::add(SandboxPolicy later) {
    const auto append = [](auto &list, auto &more) { std::ranges::move(more, std::back_inserter(list)); };
    std::set<std::string_view> replaced_paths;
    for (const Entry &entry : later.filesystem.entries) {
        if (entry.kind != Kind::no_execute && entry.kind != Kind::socket) {
            replaced_paths.insert(entry.path);
        }
    }
    std::erase_if(filesystem.entries, [&](const Entry &entry) {
        return entry.kind != Kind::no_execute && entry.kind != Kind::socket && replaced_paths.contains(entry.path);
    });
    append(filesystem.entries, later.filesystem.entries);
    std::erase_if(later.filesystem.presets, [&](const std::string &name) { return filesystem.includes(name); });
    append(filesystem.presets, later.filesystem.presets);
    hard_requirement |= later.hard_requirement;
    if (!later.user.empty() || !later.group.empty()) {
        std::tie(user, group, user_origin) = std::tie(later.user, later.group, later.user_origin);
    }
    umask = later.umask ? later.umask : umask;
    append(warnings, later.warnings);
    append(accepted_gaps, later.accepted_gaps);
    append(network.rules, later.network.rules);
    append(network.connect, later.network.connect);
    append(network.listen, later.network.listen);
    append(network.credentials, later.network.credentials);
    append(environment.keep, later.environment.keep);
    later.environment.set.merge(environment.set);
    environment.set = std::move(later.environment.set);
    append(arguments, later.arguments);
    later.home_files.merge(home_files);
    home_files = std::move(later.home_files);
}

Result<> check_entries(const Entries &entries) {
    TRY(check_patterns(entries));
    std::map<std::string_view, const Entry *> seen;
    for (const Entry &entry : entries) {
        if (entry.from_preset || entry.kind == Kind::no_execute || entry.kind == Kind::socket) {
            continue;
        }
        const auto key = [](const Entry &of) { return kind_keys.at(static_cast<size_t>(of.kind)); };
        if (entry.path == "/" && (entry.kind == Kind::read_write || entry.kind == Kind::private_tmp)) {
            return fail("{}: {}: / is refused; list the directories that the workload needs", entry.origin, key(entry));
        }
        const Entry &first = *seen.emplace(entry.path, &entry).first->second;
        if (first.kind != entry.kind) {
            return fail("{}: {} is {} here, but {} at {}", entry.origin, quote(spelled(entry.path)), key(entry),
                        key(first), first.origin);
        }
    }
    return {};
}

Result<Filesystem> parse_filesystem(const Field &section, Strictness strictness) {
    std::vector<std::string> keys = {"include_workdir", "include"};
    keys.insert(keys.end(), kind_keys.begin(), kind_keys.end());
    TRY(section.has_only(keys));

    Filesystem filesystem;
    filesystem.include_workdir = TRY(section["include_workdir"].flag(false));
    if (section["include"].is_written()) {
        filesystem.presets.clear();
        for (const Field &item : TRY(section["include"].items())) {
            std::string name = TRY(item.choice(preset_names()));
            std::erase(filesystem.presets, name);
            filesystem.presets.push_back(std::move(name));
        }
    }
    size_t from_braces = 0;
    for (size_t index = 0; index < kind_keys.size(); index++) {
        const auto kind = static_cast<Kind>(index);
        for (const Field &item : TRY(section[kind_keys.at(index)].items())) {
            Entries entries = TRY(entries_of_item(item, kind, strictness, filesystem.flaws));
            from_braces += entries.size() > 1 ? entries.size() : 0;
            if (from_braces > max_from_braces) {
                return item.error(fmt::format("the braces of one file may give {} paths", max_from_braces));
            }
            std::ranges::move(entries, std::back_inserter(filesystem.entries));
        }
    }
    TRY(check_entries(filesystem.entries));
    return filesystem;
}

Result<std::vector<Entries>> entries_by_item(const Field &section, Kind kind) {
    std::vector<Entries> items;
    std::vector<std::string> flaws;
    for (const Field &item : TRY(section[kind_keys.at(static_cast<size_t>(kind))].items())) {
        items.push_back(TRY(entries_of_item(item, kind, Strictness::lenient, flaws)));
    }
    return items;
}

Result<SandboxPolicy> parse_sandbox_policy(const Document &document, const Variables &variables) {
    const Field root(document, variables);
    TRY(root.has_only({"version", "filesystem_policy", "landlock", "process", "accept_gaps", "network_policies",
                       "network_middlewares", "loopback", "credentials", "environment", "home"}));
    TRY(check_version(root));

    SandboxPolicy policy;
    policy.filesystem = TRY(parse_filesystem(root["filesystem_policy"]));
    policy.filesystem.include_workdir |= !root["filesystem_policy"].is_written();
    TRY(root["landlock"].has_only({"compatibility"}));
    if (const Field field = root["landlock"]["compatibility"]; field.is_written()) {
        policy.hard_requirement = TRY(field.choice({"best_effort", "hard_requirement"})) == "hard_requirement";
    }
    TRY(parse_process(root["process"], policy));
    for (const Field &item : TRY(root["accept_gaps"].items())) {
        policy.accepted_gaps.push_back(gap_kind_named(TRY(item.choice(gap_kind_names()))));
    }
    policy.environment = TRY(parse_environment(root["environment"]));
    TRY(parse_home(root["home"], policy));
    policy.network = TRY(parse_network(root, policy.warnings));
    return policy;
}

} // namespace bulkhead::policy
