#include "config/hidden_roots.h"

#include "base/text.h"
#include "config/project_edit.h"

#include <algorithm>
#include <filesystem>

namespace bulkhead::config {
namespace {

using HiddenLists = std::map<std::string, std::vector<std::string>>; // by the file's name

std::vector<std::string> paths_in(const Entries &roots) {
    std::vector<std::string> paths;
    std::ranges::transform(roots, std::back_inserter(paths), &Entry::path);
    return paths;
}

// The lists that have a path which passes the test, without those paths.
HiddenLists lists_without(const Config &config, const std::function<bool(const std::string &)> &test) {
    HiddenLists lists;
    for (const auto &[name, hidden] : config.hidden) {
        if (std::vector<std::string> paths = paths_in(hidden.roots); std::erase_if(paths, test) != 0) {
            lists[name] = std::move(paths);
        }
    }
    return lists;
}

void write_lists(const HiddenLists &lists, ConfigFiles &files) {
    for (const auto &[name, paths] : lists) {
        if (paths.empty()) {
            files.texts.erase(name);
        } else {
            files.texts[name] = hidden_roots_text(paths);
        }
    }
}

std::vector<std::string> &list_of(const std::string &project, const Config &config, const ConfigFiles &files,
                                  HiddenLists &lists) {
    std::string name = usual_hidden_file_of(project);
    for (int number = 2; files.texts.contains(name) && !config.hidden.contains(name); number++) {
        name = usual_hidden_file_of(fmt::format("{}-{}", project, number)); // a project has that name
    }
    const auto [list, is_new] = lists.try_emplace(name);
    if (is_new && config.hidden.contains(name)) {
        list->second = paths_in(config.hidden.at(name).roots);
    }
    return list->second;
}

bool is_owned(const std::string &path, const Owners &owners) {
    const auto *root = nearest(owners.roots(), path);
    return root != nullptr && !root->second.project().empty();
}

std::string real_path_of(const std::string &path) {
    return resolve_for_others(path).path;
}

// Those that neither a project nor a partitioned directory keeps from other projects.
FormerRoots find_lost_roots(const FormerRoots &former, const Owners &owners) {
    const auto is_kept = [&](const std::string &path) {
        const auto *partition = nearest(owners.partitions(), path);
        return is_owned(path, owners) || (partition != nullptr && !owners.hidden_parents().contains(partition->first));
    };
    FormerRoots lost;
    for (const auto &[path, project] : former) {
        if (!is_kept(path) && !is_kept(real_path_of(path)) && nearest(lost, path) == nullptr) {
            lost.emplace(path, project);
        }
    }
    return lost;
}

Result<> add_written_roots(const std::string &text, const std::string &name, FormerRoots &roots) {
    const Document document = TRY(parse_yaml(text, name));
    const std::string stem = std::filesystem::path(name).stem();
    if (const auto directory = TRY(discover_directory(document))) {
        roots.emplace(*directory, stem);
        return {};
    }
    Variables variables;
    const Field root(document, variables);
    variables["PROJECT"] = root["name"].text().value_or(stem);
    for (const Field &item : TRY(root["roots"].items())) {
        roots.emplace(TRY(item.path()), stem);
    }
    return {};
}

} // namespace

FormerRoots roots_of(const Config &config, const Site &site) {
    FormerRoots roots;
    // The target stays hidden when the symlink is removed. One that was not followed has protected no file.
    const auto add = [&](const std::string &path, const std::string &project) {
        const Resolved place = site.resolutions.of(path);
        if (place.links.empty() || site.owners.is_protected(place.path)) {
            roots.emplace(path, project);
            roots.emplace(place.path, project);
        }
    };
    for (const auto &[name, project] : config.projects) {
        for (const Entry &root : project.roots) {
            const std::string real = site.resolutions.of(root.path).path;
            const auto claim = site.owners.roots().find(real);
            if (real == root.path || (claim != site.owners.roots().end() && claim->second.project() == name)) {
                add(root.path, name);
            }
        }
    }
    for (const auto &[file, each] : config.templates) {
        add(each.directory, std::filesystem::path(file).stem());
    }
    return roots;
}

FormerRoots roots_of_changed_files(const ConfigFiles &before, const ConfigFiles &after,
                                   std::vector<std::string> &warnings) {
    FormerRoots roots;
    for (const auto &[name, text] : before.texts) {
        const auto kept = after.texts.find(name);
        if ((kept == after.texts.end() || kept->second != text) && !add_written_roots(text, name, roots)) {
            warnings.push_back(fmt::format("the roots in {} could not be read, so any that it has lost are not hidden; "
                                           "list them under `hidden` in a file of projects/",
                                           quote(before.path_of(name))));
        }
    }
    roots.erase("/");
    return roots;
}

bool update_hidden_roots(const FormerRoots &former, const Config &config, const Site &site, bool releases,
                         const IsRestored &is_restored, ConfigFiles &files, std::vector<std::string> &warnings) {
    FormerRoots lost = find_lost_roots(former, site.owners);
    std::erase_if(lost, [&](const auto &root) {
        const auto hidden = site.owners.root_of(root.first);
        return is_restored && ((hidden && hidden->project.empty()) || is_restored(root.first));
    });
    HiddenLists lists = lists_without(config, [&](const std::string &path) {
        const std::string real = site.resolutions.of(path).path;
        // What this project had before was taken by an edit by hand, which may be taken back the same way.
        const bool is_taken = is_owned(real, site.owners) && nearest(former, real) == nullptr;
        return is_taken || nearest(lost, path) != nullptr || nearest(lost, real) != nullptr;
    });
    if (!releases && !lost.empty()) {
        for (const auto &[path, project] : lost) {
            list_of(project, config, files, lists).push_back(path);
        }
        const std::string first = quote(lost.begin()->first);
        warnings.push_back(fmt::format("{0}{1} stays hidden from all workloads until a project takes it; `bulkhead "
                                       "project release {0}` makes it an ordinary path",
                                       first, lost.size() > 1 ? fmt::format(", like {} more,", lost.size() - 1) : ""));
    }
    write_lists(lists, files);
    return !lists.empty();
}

Result<> release_hidden_root(ConfigFiles &files, const std::string &path) {
    const std::string root = TRY(normal_path(path));
    const std::string real = real_path_of(root);
    const Config config = TRY(parse_config(files));
    bool is_listed = false;
    std::string above;
    const HiddenLists lists = lists_without(config, [&](const std::string &hidden) {
        const std::string target = real_path_of(hidden);
        is_listed |= hidden == root || target == real;
        above = target != real && is_within(real, target) ? hidden : above;
        return is_within(hidden, root) || is_within(target, real);
    });
    if (!above.empty()) {
        return fail("{} lies in the hidden root {}, which can be released only as a whole", quote(root), quote(above));
    }
    if (!is_listed) {
        return fail("{} is no hidden root; `bulkhead check {}` lists those", quote(root), quote(files.directory));
    }
    write_lists(lists, files);
    return {};
}

} // namespace bulkhead::config
