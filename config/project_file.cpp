#include "config/project_file.h"

#include "base/text.h"
#include "config/project_edit.h"
#include "policy/decision/patterns.h"
#include "policy/format/list_edit.h"
#include "policy/format/objects.h"
#include "policy/format/removals.h"

#include <algorithm>

namespace bulkhead::config {
namespace {

Result<std::string> written(const std::string &path) {
    if (!is_utf8(path) || trimmed(path) != path) {
        return fail("a file cannot name {}: it is not UTF-8, or ends in a space", quote(path));
    }
    return yaml_scalar(path);
}

std::string listed(std::vector<std::string> names) {
    std::ranges::transform(names, names.begin(), yaml_scalar);
    return joined(names, ", ");
}

std::string follower_text(const std::string &project, const Template &followed) {
    return fmt::format("version: 1\nname: {}\nfollows: {}\n", yaml_scalar(project), yaml_scalar(followed.directory));
}

} // namespace

Result<Project> ProjectFile::parse(const std::string &text) const {
    const Document document = TRY(parse_yaml(text, files_->path_of(name_)));
    return followed_ ? parse_follower(document, *followed_) : parse_project(document, "${PROJECT}");
}

Result<ProjectFile> ProjectFile::read(ConfigFiles &files, std::string name, std::optional<Document> followed) {
    ProjectFile file(files, std::move(name), std::move(followed));
    file.project_ = TRY(file.parse(file.text()));
    return file;
}

// The folder is parsed only for an instance, so that a project can be mended while another's file is broken.
Result<ProjectFile> ProjectFile::open(ConfigFiles &files, const std::string &subject) {
    std::optional<std::string> name = file_of(files, subject);
    if (!name) {
        ConfigFiles part{.directory = files.directory, .has_projects_directory = true, .only_instances = {{subject}}};
        std::ranges::copy_if(files.texts, std::inserter(part.texts, part.texts.end()),
                             [](const auto &file) { return file.second.find("discover") != std::string::npos; });
        const auto alone = parse_config(part); // the whole is parsed only for a better error
        return open(files, alone && alone->projects.contains(subject) ? *alone : TRY(parse_config(files)), subject);
    }
    const auto directory = TRY(followed_directory(TRY(parse_yaml(files.texts.at(*name), files.path_of(*name)))));
    const auto followed = directory ? file_of(files, *directory) : std::nullopt;
    if (directory && !followed) {
        return fail("{}: no template discovers {}", quote(files.path_of(*name)), quote(*directory));
    }
    return read(files, std::move(*name),
                followed ? std::optional(TRY(parse_yaml(files.texts.at(*followed), files.path_of(*followed))))
                         : std::nullopt);
}

Result<ProjectFile> ProjectFile::open(ConfigFiles &files, const Config &config, const std::string &subject) {
    if (const auto *named = config.template_at(subject)) {
        return read(files, named->first, std::nullopt);
    }
    const auto found = config.projects.find(subject);
    if (found == config.projects.end()) {
        return subject.starts_with('/') ? fail("no template in {} discovers {}", quote(files.directory), quote(subject))
                                        : fail("there is no project {} in {}{}", quote(subject), quote(files.directory),
                                               project_hint(config, subject));
    }
    const Template *followed = config.template_of(found->second);
    if (config.is_instance(found->second)) {
        return follow_anew(files, config, *followed, subject);
    }
    return read(files, config.file_of(subject), followed != nullptr ? std::optional(followed->document) : std::nullopt);
}

Result<ProjectFile> ProjectFile::follow_anew(ConfigFiles &files, const Config &config, const Template &followed,
                                             const std::string &project) {
    std::string name =
        config.is_instance(config.projects.at(project)) ? unused_name(files, project) : config.file_of(project);
    files.texts[name] = follower_text(project, followed);
    return read(files, std::move(name), followed.document);
}

Result<> ProjectFile::commit(std::string_view key, const Result<std::string> &edited) {
    auto parsed = edited ? parse(*edited) : Failure(edited.error());
    if (!parsed || terms_of(*parsed) != terms_of(project_)) {
        return fail("cannot edit the {} in {}{}; change the file by hand", key, quote(files_->path_of(name_)),
                    parsed ? "" : ": " + parsed.error().message);
    }
    text() = *edited;
    project_ = std::move(*parsed);
    return {};
}

Result<> ProjectFile::add_root(const std::string &path) {
    if (path.find("${") != std::string::npos) {
        return fail("a file cannot name {}: it holds ${{", quote(path));
    }
    if (std::ranges::count(project_.roots, path, &Entry::path) != 0) {
        return {};
    }
    project_.roots.push_back({Kind::read_write, path});
    return commit("roots", with_item(text(), {"roots"}, TRY(written(path))));
}

Result<> ProjectFile::add_prefix(const std::string &prefix) {
    const std::string normal = TRY(normal_prefix(trimmed(prefix)));
    if (!is_utf8(normal) || normal.find("${") != std::string::npos || normal.find('*') != std::string::npos) {
        return fail("{} is not a plain prefix: it is not UTF-8, or holds ${{ or *", quote(normal));
    }
    if (std::ranges::count(project_.object_prefixes, normal) != 0) {
        return {};
    }
    project_.object_prefixes.push_back(normal);
    return commit("object_prefixes", with_item(text(), {"object_prefixes"}, yaml_scalar(normal)));
}

Result<> ProjectFile::add_rule(Kind kind, const std::string &path) {
    const auto name_in = [](std::string_view pattern) { return pattern.substr(pattern.find("//")); };
    const auto says_so = [&](const Entry &rule) {
        const bool are_patterns = is_pattern(rule.path) && is_pattern(path);
        return rule.kind == kind &&
               (are_patterns ? name_in(rule.path) == name_in(path) && is_within(place_of(path), place_of(rule.path))
                             : rule.path == path);
    };
    if (std::ranges::any_of(project_.written_filesystem().entries, says_so)) {
        return {};
    }
    project_.filesystem.entries.push_back({kind, path});
    return commit("rules", with_item(text(), {"filesystem_policy", kind_keys.at(static_cast<size_t>(kind))},
                                     TRY(written(as_in_file(written_form(kind, path))))));
}

Result<> ProjectFile::allow(Kind kind, const std::string &path) {
    for (const Entry &rule : project_.written_filesystem().entries) {
        if (rule.path != path || kind == Kind::socket) {
            continue;
        }
        if (rule.kind == Kind::deny || rule.kind == Kind::private_tmp) {
            return fail("{}: {} is under {} there; change that rule", rule.origin, quote(as_in_file(path)),
                        kind_keys.at(static_cast<size_t>(rule.kind)));
        }
        if (rule.kind == Kind::read_write) {
            return {};
        }
    }
    if (kind == Kind::read_write) {
        TRY(remove_rules_if([&](const Entry &rule) { return rule.path == path && rule.kind == Kind::read_only; }));
    }
    return add_rule(kind, path);
}

Result<> ProjectFile::remove_presets(const Test &test) {
    for (const std::string &name : std::vector(project_.filesystem.presets)) {
        if (test(name)) {
            std::erase(project_.filesystem.presets, name);
            TRY(commit("presets", with_item(text(), {"without", "include"}, name)));
        }
    }
    return {};
}

Result<> ProjectFile::add_all_of(const Project &other) {
    for (const Entry &root : other.roots) {
        TRY(add_root(root.path));
    }
    for (const Entry &rule : other.written_filesystem().entries) {
        const Entries own = project_.written_filesystem().entries;
        const auto same = std::ranges::find_if(own, [&](const Entry &each) {
            return each.path == rule.path && each.kind != Kind::no_execute && each.kind != Kind::socket;
        });
        if (same != own.end() && same->kind != rule.kind && rule.kind != Kind::no_execute &&
            rule.kind != Kind::socket) {
            if (same->kind == Kind::deny) { // the template's holds
                continue;
            }
            TRY(remove_rules_if([&](const Entry &each) { return each.path == rule.path; }));
        }
        TRY(add_rule(rule.kind, rule.path));
    }
    for (const View &view : other.views) {
        TRY(add_view(view));
    }
    for (const Share &share : other.shares) {
        TRY(add_share(share));
    }
    for (const Entry &entry : other.recorded) {
        TRY(add_recorded(entry.path));
    }
    TRY(add_network_of(other.network));
    for (const std::string &prefix : other.object_prefixes) {
        TRY(add_prefix(prefix));
    }
    return add_workloads_of(other);
}

Result<> ProjectFile::add_network_of(const ProjectNetwork &other) {
    for (const PortShare &share : other.shares) {
        TRY(add_share(share));
    }
    if (other.allow && !project_.network.allow) {
        project_.network.allow.emplace();
        TRY(commit("network", with_pair(text(), "network", "network", R"({"allow": []})")));
    }
    for (const AllowedAddress &address : other.allow.value_or(std::vector<AllowedAddress>())) {
        TRY(allow_address(address));
    }
    return {};
}

Result<> ProjectFile::add_workloads_of(const Project &other) {
    const auto add = [&](const Keys &keys, const std::vector<std::string> &wanted, const auto &own_list) -> Result<> {
        for (const std::string &value : wanted) {
            if (std::vector<std::string> &own = own_list(project_); std::ranges::count(own, value) == 0) {
                own.push_back(value);
                TRY(commit(keys.back(), with_item(text(), keys, yaml_scalar(value))));
            }
        }
        return {};
    };
    TRY(add({"members", "users"}, other.users, std::mem_fn(&Project::users)));
    TRY(add({"members", "groups"}, other.groups, std::mem_fn(&Project::groups)));
    TRY(add({"match", "cgroups"}, other.match.cgroups, [](Project &of) -> auto & { return of.match.cgroups; }));
    TRY(add({"match", "slurm_accounts"}, other.match.slurm_accounts,
            [](Project &of) -> auto & { return of.match.slurm_accounts; }));
    TRY(add({"filesystem_policy", "include"}, other.filesystem.presets,
            [](Project &of) -> auto & { return of.filesystem.presets; }));
    for (const PodSelector &pods : other.match.kubernetes) {
        if (std::ranges::none_of(project_.match.kubernetes, [&](const PodSelector &own) {
                return own.name_space == pods.name_space && own.labels == pods.labels;
            })) {
            std::vector<std::string> labels;
            labels.reserve(pods.labels.size());
            for (const auto &[key, value] : pods.labels) {
                labels.push_back(fmt::format("{:?}: {:?}", key, value));
            }
            project_.match.kubernetes.push_back(pods);
            TRY(commit("pods", with_item(text(), {"match", "kubernetes"},
                                         fmt::format("{{namespace: {:?}, labels: {{{}}}}}", pods.name_space,
                                                     joined(labels, ", ")))));
        }
    }
    return {};
}

Result<> ProjectFile::add_view(const View &view) {
    if (std::ranges::any_of(project_.views,
                            [&](const View &own) { return own.source == view.source && own.target == view.target; })) {
        return {};
    }
    project_.views.push_back(view);
    return commit("view", with_item(text(), {"view"},
                                    fmt::format(R"({{"source": {:?}, "target": {:?}}})", view.source, view.target)));
}

Result<> ProjectFile::add_share(const Share &share) {
    if (std::ranges::any_of(project_.shares,
                            [&](const Share &own) { return own.path == share.path && own.with == share.with; })) {
        return {};
    }
    project_.shares.push_back(share);
    return commit("shares",
                  with_item(text(), {"shares"},
                            fmt::format(R"({{"path": {:?}, "with": [{}]}})", share.path, listed(share.with))));
}

Result<> ProjectFile::add_share(const PortShare &share) {
    if (std::ranges::any_of(project_.network.shares,
                            [&](const PortShare &own) { return own.port == share.port && own.with == share.with; })) {
        return {};
    }
    project_.network.shares.push_back(share);
    return commit("shares", with_item(text(), {"shares"},
                                      fmt::format(R"({{"port": {}, "with": [{}]}})", share.port, listed(share.with))));
}

Result<> ProjectFile::add_recorded(const std::string &path) {
    if (std::ranges::any_of(project_.recorded, [&](const Entry &own) { return is_within(path, own.path); })) {
        return {};
    }
    project_.recorded.push_back({Kind::read_only, path});
    return commit("record", with_item(text(), {"record"}, TRY(written(path))));
}

Result<> ProjectFile::add_recorded_of(const Project &other, const std::string &from, const std::string &to) {
    for (const Entry &entry : Entries(other.recorded)) { // `other` may be this project
        if (is_within(entry.path, from) || is_within(from, entry.path)) {
            TRY(add_recorded(is_within(entry.path, from) ? rebased(entry.path, from, to) : to));
        }
    }
    return {};
}

Result<> ProjectFile::allow_address(const AllowedAddress &address) {
    std::optional<std::vector<AllowedAddress>> &allow = project_.network.allow;
    allow = std::move(allow).value_or(std::vector<AllowedAddress>());
    if (std::ranges::count(*allow, address.text(), &AllowedAddress::text) != 0) {
        return {};
    }
    allow->push_back(address);
    return commit("network", with_item(text(), {"network", "allow"}, fmt::format("{:?}", address.text())));
}

Result<> ProjectFile::set_mode(Mode mode) {
    // A follower's mode is written even if it is the template's, since it must stay when that changes.
    if (std::exchange(project_.mode, mode) == mode && !followed_) {
        return {};
    }
    return commit("mode", with_pair(text(), "mode", "mode",
                                    text().starts_with('{') ? yaml_scalar(mode_name(mode)) : mode_name(mode)));
}

// The places in the file's list of the items that are paths, and not ports.
Result<std::vector<size_t>> ProjectFile::own_items(std::string_view key) const {
    const Document document = TRY(parse_yaml(text(), name_));
    const std::vector<Field> items = TRY(Field(document, unexpanded_variables())[key].items());
    std::vector<size_t> places;
    for (size_t place = 0; place < items.size(); place++) {
        if (key != "shares" || !items[place]["port"].is_written()) {
            places.push_back(place);
        }
    }
    return places;
}

// The template's items come first in the list.
template <typename T>
Result<> ProjectFile::remove_from(std::vector<T> &list, std::string T::*path, std::string_view key, const Test &test) {
    const std::vector<size_t> places = TRY(own_items(key));
    for (size_t count = std::min(places.size(), list.size()), inherited = list.size() - count; count-- > 0;) {
        if (test(list[inherited + count].*path)) {
            list.erase(list.begin() + static_cast<ptrdiff_t>(inherited + count));
            TRY(commit(key, without_item(text(), {key}, places[count])));
        }
    }
    for (auto found = list.begin(); (found = std::ranges::find_if(list, test, path)) != list.end();) {
        const std::string gone = (*found).*path;
        std::erase_if(list, [&](const T &each) { return each.*path == gone; });
        TRY(commit(key, with_item(text(), {"without", key == "view" ? "views" : key}, TRY(written(gone)))));
    }
    return {};
}

Result<> ProjectFile::remove_roots(const Test &test) {
    return remove_from(project_.roots, &Entry::path, "roots", test);
}

Result<> ProjectFile::remove_views(const Test &test) {
    return remove_from(project_.views, &View::source, "view", test);
}

Result<> ProjectFile::remove_shares(const Test &test) {
    return remove_from(project_.shares, &Share::path, "shares", test);
}

Result<> ProjectFile::remove_recorded(const Test &test) {
    return remove_from(project_.recorded, &Entry::path, "record", test);
}

Result<> ProjectFile::remove_rules(const Test &test) {
    return remove_rules_if([&](const Entry &rule) { return test(place_of(rule.path)); });
}

// A project holds its jobs' rules apart, so the file is read again for the order.
Result<> ProjectFile::remove_rules_if(const std::function<bool(const Entry &)> &test) {
    Variables variables = unexpanded_variables();
    variables["PROJECT"] = project_.name;
    const Document document = TRY(parse_yaml(text(), name_));
    const Field section = Field(document, variables)["filesystem_policy"];
    Entries rules = project_.written_filesystem().entries;
    Result<std::string> edited = text();
    for (size_t list = kind_keys.size(); list-- > 0;) {
        const std::vector<Entries> items = TRY(entries_by_item(section, static_cast<Kind>(list)));
        for (size_t index = items.size(); edited && index-- > 0;) {
            if (test(items[index].front())) {
                edited = without_item(*edited, {"filesystem_policy", kind_keys.at(list)}, index);
            }
        }
    }
    // What the file's own rules have replaced comes back, and so is looked for too.
    const Entries left =
        followed_ && edited ? parse(*edited).value_or(Project()).written_filesystem().entries : Entries();
    std::set<std::string> inherited;
    for (const Entry &rule : left) {
        if (edited && test(rule) && inherited.insert(rule.path).second) {
            edited = with_item(*edited, {"without", "rules"}, TRY(written(as_in_file(spelled(rule.path)))));
        }
    }
    if (followed_ && edited) {
        rules = left;
    }
    std::erase_if(rules, test);
    project_.filesystem.entries = std::move(rules);
    project_.job_entries.clear();
    return commit("rules", edited);
}

} // namespace bulkhead::config
