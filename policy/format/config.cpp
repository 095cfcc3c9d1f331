#include "policy/format/config.h"

#include "base/text.h"
#include "bpf/shared.h"
#include "policy/decision/glob.h"
#include "policy/format/membership.h"
#include "policy/format/objects.h"
#include "policy/format/project.h"

#include <algorithm>

namespace bulkhead::policy {
namespace {

Result<> add_instances(Config &config, const std::string &file, const ListInstances &list) {
    const Document &document = config.templates.at(file).document;
    TRY(parse_project(document, "example"));
    const std::string &directory = config.templates.at(file).directory;
    config.settings.partitioned.push_back(directory);
    const Instances &instances = config.discovered[directory] = list(directory);
    if (instances.error != 0) {
        config.warnings.push_back(
            fmt::format("{}: cannot list {}: {}", quote(document.file), quote(directory), errno_text(instances.error)));
    }
    for (const std::string &name : instances.names) {
        if (!std::ranges::binary_search(instances.links, name)) {
            TRY(add_instance(config, file, name));
        }
    }
    return {};
}

bool have_a_selector_in_common(const Selectors &one, const Selectors &other) {
    return std::ranges::find_first_of(one.cgroups, other.cgroups) != one.cgroups.end() ||
           std::ranges::find_first_of(one.slurm_accounts, other.slurm_accounts) != one.slurm_accounts.end();
}

// A symlink is skipped if another project has its name or one of its selectors, or the whole folder would be invalid.
Result<> add_linked_instances(Config &config, const std::string &file) {
    const Document &document = config.templates.at(file).document;
    const std::string &directory = config.templates.at(file).directory;
    const Instances &instances = config.discovered.at(directory);
    for (const std::string &name : instances.untrusted_links) {
        config.links[child_of(directory, name)] = false;
    }
    for (const std::string &name : instances.links) {
        config.links[child_of(directory, name)] = true;
        const auto project = parse_project(document, name);
        const auto is_rival = [&](const auto &other) {
            return have_a_selector_in_common(project->match, other.second.match);
        };
        if (!config.projects.contains(name) && (!project || std::ranges::none_of(config.projects, is_rival))) {
            TRY(add_instance(config, file, name));
        }
    }
    return {};
}

Result<> add_projects(Config &config, const ConfigFiles &files, const ListInstances &list) {
    std::map<std::string, Document> followers; // which wait for their templates
    for (const auto &[name, text] : files.texts) {
        if (name == "agent.yaml") {
            continue;
        }
        Document document = TRY(parse_yaml(text, files.path_of(name)));
        if (auto directory = TRY(discover_directory(document))) {
            std::vector<std::string> excluded = TRY(excluded_names(document));
            config.templates[name] = {files.path_of(name), text, std::move(*directory), std::move(document),
                                      std::move(excluded)};
        } else if (TRY(followed_directory(document))) {
            followers.emplace(name, std::move(document));
        } else {
            TRY(add_file(config, document, name, text));
        }
    }
    for (const auto &[name, document] : followers) {
        TRY(add_file(config, document, name, files.texts.at(name)));
    }
    for (const auto &[name, each] : config.templates) {
        TRY(add_instances(config, name, list));
    }
    for (const auto &[name, each] : config.templates) {
        TRY(add_linked_instances(config, name));
    }
    return {};
}

Result<> check_selectors(const Config &config) {
    std::map<std::string, const Project *> claimed;
    for (const auto &[name, project] : config.projects) {
        for (const auto &[what, values] :
             {std::pair{"cgroup ", &project.match.cgroups}, std::pair{"account ", &project.match.slurm_accounts}}) {
            for (const auto &value : *values) {
                const Project *first = claimed.emplace(what + value, &project).first->second;
                if (first != &project) {
                    return fail("{}: the {}{} also matches project {} ({})", project.origin, what, quote(value),
                                first->name, first->origin);
                }
            }
        }
    }
    return {};
}

// Only a warning: otherwise a project could not be deleted while another shares with it.
void warn_of_unknown_readers(Config &config, const Config &others) {
    const auto check = [&](const auto &share, const std::string &gain) {
        for (const std::string &reader : share.with) {
            if (reader != every_project && !config.projects.contains(reader) && !others.projects.contains(reader)) {
                config.warnings.push_back(fmt::format("{}: there is no project {}; one that gets this name can {}",
                                                      share.origin, reader, gain));
            }
        }
    };
    for (const auto &[name, project] : config.projects) {
        for (const Share &share : project.shares) {
            check(share, "read " + quote(share.path));
        }
        for (const PortShare &share : project.network.shares) {
            check(share, fmt::format("reach port {}", share.port));
        }
    }
}

} // namespace

bool lists_hidden_roots(const Document &document) {
    return !is_project(document) && Field(document, unexpanded_variables())["hidden"].is_written();
}

Result<Entries> parse_hidden_roots(const Document &document) {
    const Variables none;
    const Field root(document, none);
    TRY(root.has_only({"version", "hidden"}));
    TRY(check_version(root));
    Entries roots;
    for (const Field &item : TRY(root["hidden"].items())) {
        roots.push_back({Kind::read_write, TRY(item.path()), item.origin()});
        if (roots.back().path == "/") {
            return item.error("/ cannot be hidden");
        }
    }
    return roots;
}

std::string hidden_roots_text(const std::vector<std::string> &paths) {
    std::string text =
        "# These are hidden from all workloads until a project takes them. The `project` commands rewrite "
        "this file.\nversion: 1\nhidden:\n";
    for (const std::string &path : paths) {
        text += fmt::format("  - {}\n", yaml_scalar(path));
    }
    return text;
}

std::string usual_hidden_file_of(std::string_view project) {
    return fmt::format("projects/{}.hidden.yaml", project);
}

std::string ConfigFiles::path_of(const std::string &name) const {
    return directory + (directory.empty() || directory.ends_with('/') ? "" : "/") + name;
}

Result<const Project *> Config::find(std::string_view name) const {
    const auto found = projects.find(name);
    if (found == projects.end()) {
        return fail("there is no project {}", quote(name));
    }
    return &found->second;
}

std::string usual_file_of(std::string_view project) {
    return fmt::format("projects/{}.yaml", project);
}

size_t digest_of_file(const std::string &name, const std::string &text) {
    return std::hash<std::string>()(fmt::format("{}/{}", name, text));
}

Result<> Config::add(Project project) {
    if (const auto other = projects.find(project.name); other != projects.end()) {
        return fail("{}: project {} is also defined at {}", project.origin, project.name, other->second.origin);
    }
    if (projects.size() == BH_MAX_PROJECTS) {
        return fail("{}: there are more than {} projects", project.origin, int{BH_MAX_PROJECTS});
    }
    if (!project.custom_file.empty() && !is_instance(project)) {
        custom_files[project.custom_file] = project.name;
    }
    for (std::string &key : match_keys_of(project.match)) {
        match_keys.emplace(std::move(key), project.name);
    }
    projects.emplace(std::string(project.name), std::move(project));
    return {};
}

void Config::remove(const std::string &name) {
    if (const auto project = projects.extract(name)) {
        custom_files.erase(project.mapped().custom_file);
        for (const std::string &key : match_keys_of(project.mapped().match)) {
            match_keys.erase({key, name});
        }
    }
}

std::string Config::file_of(const std::string &project) const {
    const auto found = projects.find(project);
    return found == projects.end() || found->second.custom_file.empty() ? usual_file_of(project)
                                                                        : found->second.custom_file;
}

const Project *Config::project_in(const std::string &file) const {
    const auto odd = custom_files.find(file);
    const std::string_view name = name_of(file);
    const auto found =
        projects.find(odd != custom_files.end() ? std::string_view(odd->second) : name.substr(0, name.rfind('.')));
    return found != projects.end() && file_of(found->first) == file && !is_instance(found->second) ? &found->second
                                                                                                   : nullptr;
}

std::string_view Template::why_skipped(const std::string &name) const {
    if (name == "lost+found" || name == "@eaDir") { // fsck's, and Synology's
        return "it is the filesystem's own";
    }
    if (std::ranges::any_of(excluded, [&](const std::string &glob) { return glob_matches(glob, name); })) {
        return "the template excludes it";
    }
    return is_valid_name(name) ? "" : "its name is not valid, which takes up to 128 letters, digits and ._-@+";
}

const std::pair<const std::string, Template> *Config::template_at(std::string_view directory) const {
    const auto found = std::ranges::find(templates, directory,
                                         [](const auto &each) -> std::string_view { return each.second.directory; });
    return found != templates.end() ? &*found : nullptr;
}

const Template *Config::template_of(const Project &project) const {
    const auto *followed = template_at(project.follows);
    if (followed != nullptr) {
        return &followed->second;
    }
    return is_instance(project) ? &templates.at(project.custom_file) : nullptr;
}

const Template *Config::template_replaced_by(const Project &project) const {
    for (const auto &[file, each] : templates) {
        const auto children = discovered.find(each.directory);
        if (template_of(project) == nullptr && children != discovered.end() && each.why_skipped(project.name).empty() &&
            std::ranges::binary_search(children->second.names, project.name)) {
            return &each;
        }
    }
    return nullptr;
}

std::vector<std::string> describe_skipped(const Config &config) {
    constexpr size_t most_named = 10;
    std::vector<std::string> lines;
    for (const auto &[file, each] : config.templates) {
        std::map<std::string_view, std::vector<std::string>> paths; // by cause
        for (const std::string &name : config.discovered.at(each.directory).names) {
            if (const std::string_view cause = each.why_skipped(name);
                !cause.empty() && !config.projects.contains(name)) {
                paths[cause].push_back(quote(child_of(each.directory, name)));
            }
        }
        for (auto &[cause, skipped] : paths) {
            const size_t more = skipped.size() - std::min(skipped.size(), most_named);
            skipped.resize(skipped.size() - more);
            lines.push_back(fmt::format("{}{} is no project, and stays hidden: {}", joined(skipped, ", "),
                                        more != 0 ? fmt::format(", like {} more,", more) : "", cause));
        }
    }
    return lines;
}

bool Config::has_link_named(const std::string &project) const {
    return std::ranges::any_of(
        templates, [&](const auto &each) { return links.contains(child_of(each.second.directory, project)); });
}

std::string Config::hidden_file_at(const Origin &origin) const {
    const std::string file = origin.at_line(0).text(); // in quotes, if its directory has an odd name
    std::string name = "projects/" + std::string(name_of(file.substr(0, file.find_last_not_of('"') + 1)));
    return hidden.contains(name) ? name : "";
}

Result<> add_file(Config &config, const Document &document, const std::string &name, const std::string &text) {
    if (lists_hidden_roots(document)) {
        config.hidden[name] = {TRY(parse_hidden_roots(document)), digest_of_file(name, text)};
        return {};
    }
    const std::optional<std::string> directory = TRY(followed_directory(document));
    const auto *followed = directory ? config.template_at(*directory) : nullptr;
    if (directory && followed == nullptr) {
        return Field(document, unexpanded_variables())["follows"].error(
            fmt::format("no template discovers {}; delete the projects that follow it first", quote(*directory)));
    }
    Project project =
        TRY(followed != nullptr ? parse_follower(document, followed->second.document) : parse_project(document));
    project.custom_file = name == usual_file_of(project.name) ? "" : name;
    project.digest = digest_of_file(name, text);
    return config.add(std::move(project));
}

// A project with a file of its own overrides the template's instance.
Result<> add_instance(Config &config, const std::string &file, const std::string &instance) {
    if (const auto found = config.projects.find(instance);
        found != config.projects.end() && !config.is_instance(found->second)) {
        return {};
    }
    const Template &source = config.templates.at(file);
    if (!source.why_skipped(instance).empty()) {
        return {};
    }
    Project project = TRY(parse_project(source.document, instance));
    project.custom_file = file;
    return config.add(std::move(project));
}

Result<Owners> declared_owners(const Config &config) {
    Owners owners;
    for (const auto &[name, project] : config.projects) {
        for (const Entry &root : project.roots) {
            TRY(owners.add_root(name, root));
        }
    }
    for (const auto &directory : config.settings.partitioned) {
        owners.add_partition(directory);
    }
    return owners;
}

Result<> check_projects(Config &config, const Config &others) {
    TRY(check_selectors(config));
    mark_contested_prefixes(config);
    const Owners owners = TRY(declared_owners(config));
    for (const auto &[name, project] : config.projects) {
        TRY(owners.check_entries(name, project.filesystem.entries));
        for (const View &view : project.views) {
            TRY(owners.check_entries(name, {{Kind::read_only, view.source, view.origin}}));
        }
    }
    warn_of_unknown_readers(config, others);
    return {};
}

Result<Config> parse_config(const ConfigFiles &files, const ListInstances &list) {
    Config config{.warnings = files.warnings};
    if (const auto settings = files.texts.find("agent.yaml"); settings != files.texts.end()) {
        // A file of comments alone leaves every setting at its default.
        const auto document = parse_yaml(settings->second, files.path_of(settings->first));
        if (document || document.error().code != ENODATA) {
            config.settings = TRY(parse_settings(TRY(Result<Document>(document))));
        }
    }
    if (const auto added = add_projects(config, files, list); !added) {
        return fail("{}", added.error().message); // without the errno of an empty file, since a retry cannot help
    }
    TRY(check_projects(config));
    if (config.projects.empty()) {
        config.warnings.push_back(fmt::format("{} defines no project in projects/", quote(files.directory)));
    }
    return config;
}

std::string project_hint(const Config &config, std::string_view name) {
    std::vector<std::string> names;
    names.reserve(config.projects.size());
    for (const auto &project : config.projects) {
        names.push_back(project.first);
    }
    return spelling_hint(name, names);
}

Result<const Project *> find_project_with_hint(const Config &config, std::string_view name) {
    auto project = config.find(name);
    return project ? project : fail("{}{}", project.error().message, project_hint(config, name));
}

} // namespace bulkhead::policy
