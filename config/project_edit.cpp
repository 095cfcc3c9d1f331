#include "config/project_edit.h"

#include "base/text.h"
#include "config/journal.h"
#include "policy/decision/patterns.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::config {
namespace {

bool is_list_of_hidden_roots(const std::string &text) {
    const auto document = parse_yaml(text, "");
    return document && lists_hidden_roots(*document);
}

int strictness_of(Mode mode) {
    return static_cast<int>(mode == Mode::enforce) - static_cast<int>(mode == Mode::audit);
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
    TRY(file.remove_recorded(is_lost));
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

Result<> follow_template(ConfigFiles &files, const std::string &project) {
    const Config config = TRY(parse_config(files));
    const Project &old = *TRY(find_project_with_hint(config, project));
    if (config.is_instance(old)) {
        return {};
    }
    const Template *followed = old.follows.empty() ? config.template_replaced_by(old) : config.template_of(old);
    if (followed == nullptr) {
        return fail("no template's directory has a child named {}", project);
    }
    ProjectFile file = TRY(ProjectFile::follow_anew(files, config, *followed, project));
    const auto lacks = [](const auto &list, auto path) {
        return [&list, path](std::string_view given) { return std::ranges::count(list, given, path) == 0; };
    };
    // A copy cannot tell what was removed from it from what the template has gained. A follower's file can.
    TRY(file.remove_shares(lacks(old.shares, &Share::path)));
    if (!old.follows.empty()) {
        const Entries kept = old.written_filesystem().entries;
        TRY(file.remove_rules_if([&](const Entry &rule) { return lacks(kept, &Entry::path)(rule.path); }));
        TRY(file.remove_recorded(lacks(old.recorded, &Entry::path)));
        TRY(file.remove_views(lacks(old.views, &View::source)));
        TRY(file.remove_presets(lacks(old.filesystem.presets, std::identity())));
    }
    const Entries given = file.project().roots;
    const auto is_in_lost_root = [&](std::string_view place) {
        return std::ranges::any_of(given, [&](const Entry &root) {
            return is_within(place, root.path) && lacks(old.roots, &Entry::path)(root.path);
        });
    };
    TRY(file.remove_views(is_in_lost_root));
    TRY(file.remove_recorded(is_in_lost_root));
    TRY(file.remove_rules(is_in_lost_root));
    TRY(file.remove_roots(lacks(old.roots, &Entry::path)));
    TRY(file.add_all_of(old));
    return strictness_of(old.mode) > strictness_of(file.project().mode) ? file.set_mode(old.mode) : Result<>();
}

std::vector<std::string_view> lines_with_ends(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        const size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1);
        lines.push_back(text.substr(0, end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
        text.remove_prefix(lines.back().size());
    }
    return lines;
}

// A comment above a separator belongs to what comes before it, unless nothing does.
std::vector<std::string> documents_in(const std::string &text) {
    std::vector<std::string> documents(1);
    bool has_content = false;
    for (const std::string_view line : lines_with_ends(text)) {
        const bool separates = line.starts_with("---") && trimmed(line) == "---";
        if (separates && has_content) {
            documents.emplace_back();
            has_content = false;
            continue;
        }
        documents.back() += line;
        has_content |= !separates && !trimmed(line).empty() && !trimmed(line).starts_with('#');
    }
    documents.resize(documents.size() - (has_content || documents.size() == 1 ? 0 : 1));
    return documents;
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
    TRY(new_owner.add_recorded_of(old_owner.project(), root, root));
    TRY(old_owner.remove_recorded(is_inside));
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
