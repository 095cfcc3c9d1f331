#include "policy/folder/project_edit.h"

#include "base/text.h"
#include "policy/format/list_edit.h"
#include "policy/format/objects.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

// What tells a file from every other: a project's name, or a template's directory.
Result<std::string> subject_of(const std::string &text, const std::string &file) {
    const Document document = TRY(parse_yaml(text, file));
    const auto directory = TRY(discover_directory(document));
    const Project project = TRY(parse_project(document, "example"));
    return directory.value_or(project.name);
}

// A file that no longer parses is known by its name, so that it can be replaced or deleted.
std::optional<std::string> file_of(const ConfigFiles &files, const std::string &subject) {
    for (const auto &[name, text] : files.texts) {
        if (name.starts_with("projects/") &&
            subject_of(text, name).value_or(std::filesystem::path(name).stem()) == subject) {
            return name;
        }
    }
    return std::nullopt;
}

Result<std::vector<std::string>> roots_in(const std::string &text, const std::string &file) {
    std::vector<std::string> paths;
    for (const Entry &root : TRY(parse_project(TRY(parse_yaml(text, file)))).roots) {
        paths.push_back(root.path);
    }
    return paths;
}

Result<std::string> own_file(ConfigFiles &files, const std::string &project) {
    if (auto name = file_of(files, project)) {
        return *name;
    }
    for (const auto &[directory, instances] : TRY(parse_config(files)).discovered) {
        std::error_code missing;
        const std::string place = child_of(directory, project);
        if (is_valid_name(project) && is_directory(std::filesystem::symlink_status(place, missing))) {
            const std::string original = files.texts.at(file_of(files, directory).value());
            std::string text = TRY(with_pair(original, "discover", "name", project));
            const Document document = TRY(parse_yaml(original, "the template"));
            if (!Field(document, unexpanded_variables())["roots"].is_written()) {
                text = TRY(with_item(text, "roots", place));
            }
            return files.texts.emplace(unused_name(files, project), text).first->first;
        }
    }
    return fail("there is no project {} in {}", inert(project), inert(files.directory));
}

Result<std::string> commit(ConfigFiles &files, const std::string &name, const Result<std::string> &text,
                           const std::vector<std::string> &roots) {
    if (!text || roots_in(*text, name).value_or(std::vector<std::string>{""}) != roots) {
        return fail("cannot edit the roots in {}{}; change the file by hand", inert(files.path_of(name)),
                    text ? "" : ": " + text.error().message);
    }
    files.texts[name] = *text;
    return name;
}

} // namespace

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
    return fail("there is no project {} in {}", inert(project), inert(files.directory));
}

Result<std::string> add_root(ConfigFiles &files, const std::string &project, const std::string &path) {
    const std::string root = TRY(normal_path(path));
    if (!is_utf8(root) || root.find("${") != std::string::npos || trimmed(root) != root) {
        return fail("a file cannot name {}: it is not UTF-8, holds ${{, or ends in a space", inert(root));
    }
    std::string name = TRY(own_file(files, project));
    std::vector<std::string> roots = TRY(roots_in(files.texts.at(name), files.path_of(name)));
    if (std::ranges::count(roots, root) != 0) {
        return name;
    }
    roots.push_back(root);
    return commit(files, name, with_item(files.texts.at(name), "roots", root), roots);
}

Result<std::string> remove_root(ConfigFiles &files, const std::string &project, const std::string &path) {
    const std::string root = TRY(normal_path(path));
    std::string name = TRY(own_file(files, project));
    std::vector<std::string> roots = TRY(roots_in(files.texts.at(name), files.path_of(name)));
    if (std::ranges::count(roots, root) == 0) {
        return fail("{} is not a root of project {}", inert(root), inert(project));
    }
    for (auto found = roots.begin(); (found = std::ranges::find(roots, root)) != roots.end();) {
        const auto text = without_item(files.texts.at(name), "roots", found - roots.begin());
        roots.erase(found);
        TRY(commit(files, name, text, roots));
    }
    return name;
}

Result<std::string> add_prefix(ConfigFiles &files, const std::string &project, const std::string &prefix) {
    const std::string normal = TRY(normal_prefix(trimmed(prefix)));
    if (!is_utf8(normal) || normal.find("${") != std::string::npos || normal.find('*') != std::string::npos) {
        return fail("{} is not a plain prefix: it is not UTF-8, or holds ${{ or *", inert(normal));
    }
    std::string name = TRY(own_file(files, project));
    const auto prefixes_in = [&](const std::string &text) -> Result<std::vector<std::string>> {
        return TRY(parse_project(TRY(parse_yaml(text, files.path_of(name))))).object_prefixes;
    };
    std::vector<std::string> prefixes = TRY(prefixes_in(files.texts.at(name)));
    if (std::ranges::count(prefixes, normal) != 0) {
        return name;
    }
    prefixes.push_back(normal);
    const auto text = with_item(files.texts.at(name), "object_prefixes", normal);
    if (!text || prefixes_in(*text).value_or(std::vector<std::string>()) != prefixes) {
        return fail("cannot edit the object_prefixes in {}; change the file by hand", inert(files.path_of(name)));
    }
    files.texts[name] = *text;
    return name;
}

Result<ConfigFiles> read_own_file(const std::string &directory, const std::string &project) {
    ConfigFiles files{directory};
    const std::string name = unused_name(files, project);
    if (is_valid_name(project)) {
        files.texts[name] = TRY(read_version(files.path_of(name), std::nullopt)).text;
        if (TRY(subject_of(files.texts[name], name)) == project) {
            return files;
        }
    }
    return fail("{} does not define the project", inert(files.path_of(name)));
}

} // namespace bulkhead::policy
