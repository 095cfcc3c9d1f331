#include "policy/format/project.h"

#include "base/text.h"
#include "policy/decision/glob.h"
#include "policy/decision/patterns.h"
#include "policy/decision/rules.h"
#include "policy/format/objects.h"

#include <algorithm>
#include <set>

namespace bulkhead::policy {
namespace {

constexpr size_t max_name_size = 128;
constexpr std::array job_variables = {"USER", "HOME", "JOB_ID"};

Result<std::string> parse_name(const Document &document, const std::string &instance) {
    const Variables none;
    const Field root(document, none);
    if (root["discover"].is_written()) {
        if (root["name"].is_written()) {
            return root["discover"].error("a file has either a name or discover, not both");
        }
        return instance;
    }
    std::string name = TRY(root["name"].text());
    if (!is_valid_name(name)) {
        return root["name"].error(fmt::format("{} is not a valid name: use up to {} letters, digits and ._-@+, "
                                              "and start with neither . nor -",
                                              quote(name), max_name_size));
    }
    return name;
}

Result<PodSelector> parse_pod_selector(const Field &item) {
    TRY(item.has_only({"namespace", "labels"}));
    PodSelector selector;
    selector.name_space = TRY(item["namespace"].text());
    for (const auto &[key, value] : TRY(item["labels"].pairs())) {
        selector.labels[key] = TRY(value.text());
    }
    return selector;
}

Result<> parse_places(const Field &root, Project &project) {
    std::vector<Field> roots = TRY(root["roots"].items());
    if (root["discover"] && !root["roots"].is_written()) {
        roots.push_back(root["discover"]);
    }
    project.roots.reserve(roots.size());
    for (const Field &item : roots) {
        project.roots.push_back({Kind::read_write, TRY(item.path()), item.origin()});
    }
    for (const Field &item : TRY(root["view"].items())) {
        TRY(item.has_only({"source", "target"}));
        View view{.origin = item.origin().text()};
        view.source = TRY(item["source"].path());
        view.target = TRY(item["target"].path());
        if (view.target == "/") {
            return item["target"].error("a view cannot replace /");
        }
        project.views.push_back(std::move(view));
    }
    for (const Field &item : TRY(root["object_prefixes"].items())) {
        std::string prefix = TRY(item.text());
        if (const auto normal = normal_prefix(prefix); !normal) {
            return item.error(normal.error().message);
        }
        project.object_prefixes.push_back(std::move(prefix));
    }
    return check_entries(project.roots);
}

Result<Share> parse_share(const Field &item, const Project &project) {
    TRY(item.has_only({"path", "with"}));
    Share share{.origin = item.origin()};
    share.path = TRY(item["path"].path());
    share.with = TRY(item["with"].texts());
    if (share.with.empty()) {
        return item.error(R"(a share needs `with`: a list of projects, or ["*"] for all)");
    }
    for (const std::string &name : share.with) {
        if (name != every_project && !is_valid_name(name)) {
            return item["with"].error(fmt::format("{} is not the name of a project", quote(name)));
        }
    }
    if (share.path.find("${") != std::string::npos && project.name != "${PROJECT}") {
        return item["path"].error("a share is the same for every user and job");
    }
    if (std::ranges::none_of(project.roots, [&](const Entry &root) { return is_within(share.path, root.path); })) {
        return item["path"].error(fmt::format("{} lies in no root of this project", quote(share.path)));
    }
    if (rights_with_patterns(compile_rules(project.entries()), share.path) == 0) {
        return item["path"].error(
            fmt::format("the project denies {} to itself, so it cannot share it", quote(share.path)));
    }
    return share;
}

// Entries with a job's variables apply only in jobs, so none may restrict: other workloads would escape it.
Result<> take_job_entries(Project &project) {
    const auto is_for_jobs = [](const Entry &entry) {
        return std::ranges::any_of(job_variables, [&](const char *name) {
            return entry.path.find(fmt::format("${{{}}}", name)) != std::string::npos;
        });
    };
    std::ranges::copy_if(project.filesystem.entries, std::back_inserter(project.job_entries), is_for_jobs);
    std::erase_if(project.filesystem.entries, is_for_jobs);
    const RuleSet rules = project.job_entries.empty() ? RuleSet() : compile_rules(project.entries());
    for (const Entry &entry : project.job_entries) {
        if (entry.kind != Kind::read_write && (entry.kind != Kind::read_only || is_pattern(entry.path) ||
                                               (rights_at(rules, entry.path) & BH_WRITE) != 0)) {
            return fail("{}: in a project, a path with ${{USER}}, ${{HOME}} or ${{JOB_ID}} holds only for Slurm jobs, "
                        "so it can only add rights under read_only or read_write",
                        entry.origin);
        }
    }
    return {};
}

Result<> parse_rules(const Field &root, Strictness strictness, Project &project) {
    project.filesystem = TRY(parse_filesystem(root["filesystem_policy"], strictness));
    project.job_entries.clear();
    project.shares.clear();
    TRY(take_job_entries(project));
    for (const Field &item : TRY(root["shares"].items())) {
        project.shares.push_back(TRY(parse_share(item, project)));
    }
    return {};
}

} // namespace

Entries Project::entries() const {
    Entries all = filesystem.with_presets();
    std::set<std::string_view> ruled;
    for (const Entry &entry : filesystem.entries) {
        if (entry.kind == Kind::read_only || entry.kind == Kind::deny) {
            ruled.insert(entry.path);
        }
    }
    std::ranges::copy_if(roots, std::back_inserter(all), [&](const Entry &root) { return !ruled.contains(root.path); });
    return all;
}

Filesystem Project::written_filesystem() const {
    Filesystem written = filesystem;
    std::ranges::copy(job_entries, std::back_inserter(written.entries));
    return written;
}

bool is_project(const Document &document) {
    const Field root(document, unexpanded_variables());
    return std::ranges::any_of(std::array{"name", "discover", "roots", "match", "members"},
                               [&](const char *key) { return root[key].is_written(); });
}

bool is_valid_name(std::string_view name) {
    const auto is_allowed = [](unsigned char byte) {
        return std::isalnum(byte) != 0 || byte >= 0x80 || std::string_view("._-@+").find(static_cast<char>(byte)) < 5;
    };
    return !name.empty() && name.size() <= max_name_size && name[0] != '.' && name[0] != '-' &&
           std::ranges::all_of(name, is_allowed) && quote(name) == name;
}

Result<std::vector<std::string>> parse_cgroup_patterns(const Field &list) {
    std::vector<std::string> patterns;
    for (const Field &item : TRY(list.items())) {
        patterns.push_back(TRY(item.path()));
        if (const auto compiled = compile_glob(patterns.back()); !compiled) {
            return item.error(compiled.error().message);
        }
        if (patterns.back() == "/") {
            return item.error("the root cgroup holds every process of the node");
        }
    }
    return patterns;
}

Result<Selectors> parse_selectors(const Field &section) {
    TRY(section.has_only({"cgroups", "slurm_accounts", "kubernetes"}));
    Selectors selectors;
    selectors.cgroups = TRY(parse_cgroup_patterns(section["cgroups"]));
    selectors.slurm_accounts = TRY(section["slurm_accounts"].texts());
    for (const Field &item : TRY(section["kubernetes"].items())) {
        selectors.kubernetes.push_back(TRY(parse_pod_selector(item)));
    }
    return selectors;
}

Result<std::optional<std::string>> discover_directory(const Document &document) {
    const Field field = Field(document, unexpanded_variables())["discover"];
    if (!field.is_written()) {
        return std::optional<std::string>();
    }
    const std::string path = TRY(field.path());
    const std::string_view directory = parent_of(path);
    if (!path.ends_with("/${PROJECT}") || directory == "/" || directory.find("${") != std::string_view::npos) {
        return field.error("expected a directory and then ${PROJECT}, as in /projects/${PROJECT}");
    }
    return std::optional<std::string>(directory);
}

Result<Project> parse_project(const Document &document, const std::string &instance) {
    Variables variables;
    const Field root(document, variables);
    TRY(root.has_only({"version", "name", "discover", "roots", "members", "match", "mode", "filesystem_policy", "view",
                       "object_prefixes", "shares"}));
    TRY(check_version(root));

    Project project;
    project.name = TRY(parse_name(document, instance));
    project.origin = root[root["name"] ? "name" : "discover"].origin().text();
    variables["PROJECT"] = project.name;
    TRY(parse_places(root, project));
    TRY(root["members"].has_only({"users", "groups"}));
    project.users = TRY(root["members"]["users"].texts());
    project.groups = TRY(root["members"]["groups"].texts());
    project.match = TRY(parse_selectors(root["match"]));
    if (root["mode"].is_written()) {
        const std::string mode = TRY(root["mode"].choice(mode_names()));
        project.mode = static_cast<Mode>(std::ranges::find(mode_names(), mode) - mode_names().begin());
    }
    for (const char *name : job_variables) {
        variables[name] = unexpanded_variables().at(name);
    }
    if (const auto parsed = parse_rules(root, Strictness::lenient, project); !parsed) {
        // Braces may bring a conflict or pass a limit, which must not stop the agent where the file loads without them.
        if (!parse_rules(root, Strictness::literal, project)) {
            return Failure(parsed.error());
        }
        project.filesystem.flaws = {parsed.error().message + "; until that is mended, braces are taken literally"};
    }
    if (project.filesystem.include_workdir) {
        return root["filesystem_policy"]["include_workdir"].error("a project has no working directory");
    }
    return project;
}

} // namespace bulkhead::policy
