#include "config/project_edit.h"

#include "base/text.h"
#include "config/journal.h"
#include "policy/decision/patterns.h"
#include "policy/format/list_edit.h"
#include "policy/format/objects.h"
#include "policy/format/removals.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::config {
namespace {

bool is_list_of_hidden_roots(const std::string &text) {
    const auto document = parse_yaml(text, "");
    return document && lists_hidden_roots(*document);
}

// A file that no longer parses is known by its name, so that it can be replaced or deleted.
std::optional<std::string> file_of(const ConfigFiles &files, const std::string &subject) {
    for (const auto &[name, text] : files.texts) {
        if (name.starts_with("projects/") &&
            subject_of(text, name).value_or(std::filesystem::path(name).stem()) == subject &&
            !is_list_of_hidden_roots(text)) {
            return name;
        }
    }
    return std::nullopt;
}

Result<Project> parse_text(const std::string &text, const std::string &file) {
    return parse_project(TRY(parse_yaml(text, file)));
}

Result<std::string> written(const std::string &path) {
    if (!is_utf8(path) || trimmed(path) != path) {
        return fail("a file cannot name {}: it is not UTF-8, or ends in a space", quote(path));
    }
    return yaml_scalar(path);
}

Result<std::string> own_file(ConfigFiles &files, const std::string &project) {
    if (auto name = file_of(files, project)) {
        return *name;
    }
    for (const auto &[directory, instances] : TRY(parse_config(files)).discovered) {
        const std::string place = child_of(directory, project);
        if (is_valid_name(project) && std::ranges::count(instances.names, project) != 0) {
            const std::string original = files.texts.at(file_of(files, directory).value());
            std::string text = TRY(with_pair(original, "discover", "name", yaml_scalar(project)));
            const Document document = TRY(parse_yaml(original, "the template"));
            if (!Field(document, unexpanded_variables())["roots"].is_written()) {
                text = TRY(with_item(text, {"roots"}, yaml_scalar(place)));
            }
            return files.texts.emplace(unused_name(files, project), text).first->first;
        }
    }
    return fail("there is no project {} in {}", quote(project), quote(files.directory));
}

Result<std::string> take_root_away(ConfigFiles &files, const std::string &project, const std::string &root,
                                   bool is_to_be_hidden) {
    ProjectFile file = TRY(ProjectFile::open(files, project));
    if (std::ranges::count(file.project().roots, root, &Entry::path) == 0) {
        return fail("{} is not a root of project {}", quote(root), quote(project));
    }
    const Entries roots = file.project().roots;
    const auto is_lost = [&](std::string_view place) {
        return is_within(place, root) && std::ranges::none_of(roots, [&](const Entry &kept) {
                   return kept.path != root && is_within(place, kept.path);
               });
    };
    TRY(file.remove_shares(is_lost));
    if (is_to_be_hidden) {
        TRY(file.remove_views(is_lost));
        if (std::ranges::any_of(file.project().written_filesystem().entries,
                                [&](const Entry &rule) { return is_lost(place_of(rule.path)); })) {
            TRY(file.remove_rules(is_lost));
        }
    }
    TRY(file.remove_roots([&](std::string_view each) { return each == root; }));
    return file.name();
}

} // namespace

bool is_config_text(const std::string &text) {
    return subject_of(text, "") || is_list_of_hidden_roots(text);
}

Result<std::string> subject_of(const std::string &text, const std::string &file) {
    const Document document = TRY(parse_yaml(text, file));
    const auto directory = TRY(discover_directory(document));
    const Project project = TRY(parse_project(document, "example"));
    return directory.value_or(project.name);
}

std::string unused_name(const ConfigFiles &files, const std::string &stem) {
    std::string name = "projects/" + stem + ".yaml";
    for (int number = 2; files.texts.contains(name); number++) {
        name = fmt::format("projects/{}-{}.yaml", stem, number);
    }
    return name;
}

Result<std::string> apply_project(ConfigFiles &files, const std::string &text, const std::string &source) {
    const std::string subject = TRY(subject_of(text, source));
    const std::string stem = subject.starts_with('/') ? "discover-" + joined(split(subject, '/'), "-") : subject;
    std::string name = file_of(files, subject).value_or(unused_name(files, stem));
    files.texts[name] = text;
    return name;
}

Result<std::string> delete_project(ConfigFiles &files, const std::string &project) {
    if (auto name = file_of(files, project)) {
        files.texts.erase(*name);
        return *name;
    }
    const Config config = TRY(parse_config(files));
    if (const auto found = config.projects.find(project); found != config.projects.end()) {
        return fail("{} comes from the template at {}; remove its directory instead", project, found->second.origin);
    }
    return fail("there is no project {} in {}", quote(project), quote(files.directory));
}

Result<ProjectFile> ProjectFile::open(ConfigFiles &files, const std::string &project) {
    std::string name = TRY(own_file(files, project));
    Project parsed = TRY(parse_text(files.texts.at(name), files.path_of(name)));
    return ProjectFile(files, std::move(name), std::move(parsed));
}

Result<> ProjectFile::commit(std::string_view key, const Result<std::string> &edited) {
    auto parsed = edited ? parse_text(*edited, files_->path_of(name_)) : Failure(edited.error());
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
                                     TRY(written(written_form(kind, path)))));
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
    std::vector<std::string> readers;
    std::ranges::transform(share.with, std::back_inserter(readers), yaml_scalar);
    project_.shares.push_back(share);
    return commit("shares",
                  with_item(text(), {"shares"},
                            fmt::format(R"({{"path": {:?}, "with": [{}]}})", share.path, joined(readers, ", "))));
}

Result<> ProjectFile::set_mode(Mode mode) {
    if (std::exchange(project_.mode, mode) == mode) {
        return {};
    }
    return commit("mode", with_pair(text(), "mode", "mode",
                                    text().starts_with('{') ? yaml_scalar(mode_name(mode)) : mode_name(mode)));
}

template <typename T>
Result<> ProjectFile::remove_from(std::vector<T> &list, std::string T::*path, std::string_view key, const Test &test) {
    for (size_t index = list.size(); index-- > 0;) {
        if (test(list[index].*path)) {
            list.erase(list.begin() + static_cast<ptrdiff_t>(index));
            TRY(commit(key, without_item(text(), {key}, index)));
        }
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

// A project holds its jobs' rules apart, so the file is read again for the order.
Result<> ProjectFile::remove_rules(const Test &test) {
    Variables variables = unexpanded_variables();
    variables["PROJECT"] = project_.name;
    const Document document = TRY(parse_yaml(text(), name_));
    const Field section = Field(document, variables)["filesystem_policy"];
    for (size_t list = kind_keys.size(); list-- > 0;) {
        const std::vector<Entries> items = TRY(entries_by_item(section, static_cast<Kind>(list)));
        for (size_t index = items.size(); index-- > 0;) {
            if (!test(place_of(items[index].front().path))) {
                continue;
            }
            Entries rules = project_.written_filesystem().entries;
            for (const Entry &gone : items[index]) {
                const auto same = std::ranges::find_if(
                    rules, [&](const Entry &rule) { return rule.kind == gone.kind && rule.path == gone.path; });
                if (same != rules.end()) {
                    rules.erase(same);
                }
            }
            project_.filesystem.entries = std::move(rules);
            project_.job_entries.clear();
            TRY(commit("rules", without_item(text(), {"filesystem_policy", kind_keys.at(list)}, index)));
        }
    }
    return {};
}

Result<std::string> add_root(ConfigFiles &files, const std::string &project, const std::string &path) {
    const std::string root = TRY(normal_path(path));
    ProjectFile file = TRY(ProjectFile::open(files, project));
    TRY(file.add_root(root));
    return file.name();
}

Result<std::string> remove_root(ConfigFiles &files, const std::string &project, const std::string &path) {
    return take_root_away(files, project, TRY(normal_path(path)), true);
}

Result<std::string> release_root(ConfigFiles &files, const std::string &project, const std::string &path) {
    const std::string root = TRY(normal_path(path));
    const std::vector<std::string> partitioned = parse_config(files).value_or(Config()).settings.partitioned;
    return take_root_away(files, project, root, std::ranges::any_of(partitioned, [&](const std::string &directory) {
                              return is_within(root, directory);
                          }));
}

Result<> move_root(ConfigFiles &files, const std::string &path, const std::string &to) {
    const std::string root = TRY(normal_path(path));
    const Owners owners = TRY(declared_owners(TRY(parse_config(files))));
    const auto claim = owners.roots().find(root);
    if (claim == owners.roots().end()) {
        return fail("{} is no project's root; `bulkhead project add-root` makes it one", quote(root));
    }
    ProjectFile new_owner = TRY(ProjectFile::open(files, to));
    if (claim->second.project() == to) {
        return {};
    }
    ProjectFile old_owner = TRY(ProjectFile::open(files, claim->second.project()));
    const auto is_inside = [&](std::string_view place) { return is_within(place, root); };
    for (const Entry &each : old_owner.project().roots) {
        if (is_inside(each.path)) {
            TRY(new_owner.add_root(each.path));
        }
    }
    for (const Entry &rule : old_owner.project().written_filesystem().entries) {
        if (is_inside(place_of(rule.path))) {
            TRY(new_owner.add_rule(rule.kind, rule.path));
        } else if (is_pattern(rule.path) && is_within(root, place_of(rule.path))) { // it holds in the root, too
            TRY(new_owner.add_rule(rule.kind, root + rule.path.substr(rule.path.find("//"))));
        }
    }
    for (const View &view : old_owner.project().views) {
        if (is_inside(view.source)) {
            TRY(new_owner.add_view(view));
        }
    }
    TRY(old_owner.remove_shares(is_inside));
    TRY(old_owner.remove_views(is_inside));
    TRY(old_owner.remove_rules(is_inside));
    return old_owner.remove_roots(is_inside);
}

Result<ConfigFiles> read_own_file(const std::string &directory, const std::string &project) {
    ConfigFiles files{directory};
    const std::string name = unused_name(files, project);
    // While a transaction is unfinished, the file may not be the one that counts.
    if (is_valid_name(project) && TRY(version_of(intent_path(directory))) == Version()) {
        files.texts[name] = TRY(read_version(files.path_of(name), std::nullopt)).text;
        if (TRY(subject_of(files.texts[name], name)) == project) {
            return files;
        }
    }
    return fail("{} does not define the project", quote(files.path_of(name)));
}

} // namespace bulkhead::config
