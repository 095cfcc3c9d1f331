#include "plugins/slurm/setup.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include <glob.h>

#include <algorithm>

namespace bulkhead::slurm {
namespace {

constexpr int max_files = 256; // in case they include each other

using Line = std::vector<std::string>; // its words

std::string in_lower_case(std::string text) {
    std::ranges::transform(text, text.begin(), tolower);
    return text;
}

std::string relative_to(const std::string &file, const std::string &path) {
    return path.starts_with('/') ? path : child_of(parent_of(file), path);
}

std::vector<std::string> matches_of(const std::string &pattern) {
    glob_t found{};
    glob(pattern.c_str(), 0, nullptr, &found);
    std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    return paths;
}

// Replaces each `include` by the lines of its files.
Result<> read_lines(const std::string &file, std::vector<Line> &lines, int &files) {
    if (++files > max_files) {
        return fail("{} includes more than {} files", quote(file), max_files);
    }
    for (std::string text : split(TRY(os::read_file(file)), '\n')) {
        text.resize(std::min(text.find('#'), text.size()));
        std::ranges::replace_if(text, isspace, ' ');
        Line words = split(text, ' ');
        if (words.size() != 2 || in_lower_case(words[0]) != "include") {
            lines.push_back(std::move(words));
            continue;
        }
        for (const std::string &included : matches_of(relative_to(file, words[1]))) {
            TRY(read_lines(included, lines, files));
        }
    }
    return {};
}

Result<std::vector<Line>> lines_of(const std::string &file) {
    std::vector<Line> lines;
    int files = 0;
    TRY(read_lines(file, lines, files));
    return lines;
}

// The last setting of the key wins.
std::string value_of(const std::vector<Line> &lines, std::string_view key, std::string fallback = "") {
    for (const Line &line : lines) {
        const std::string whole = joined(line, "");
        if (const size_t equals = whole.find('='); in_lower_case(whole.substr(0, equals)) == key) {
            fallback = whole.substr(equals + 1);
            std::erase(fallback, '"');
        }
    }
    return fallback;
}

Result<> check_plugin(const std::string &stack) {
    const auto lines = lines_of(stack);
    if (!lines) {
        return fail("jobs run unconfined: {}; write `include {}` there", lines.error().message,
                    "/etc/slurm/plugstack.conf.d/*.conf");
    }
    const auto ours = std::ranges::find_if(
        *lines, [](const Line &line) { return line.size() >= 2 && line[1].ends_with("spank_bulkhead.so"); });
    if (ours == lines->end()) {
        return fail("jobs run unconfined: {} does not load spank_bulkhead.so; include plugstack.conf.d/*.conf there",
                    quote(stack));
    }
    if ((*ours)[1].starts_with('/') && access((*ours)[1].c_str(), R_OK) != 0) {
        return fail_errno("{}: the plugin {}", (*ours)[0] == "required" ? "no job starts" : "jobs run unconfined",
                          quote((*ours)[1]));
    }
    if ((*ours)[0] != "required") {
        return fail("jobs run unconfined if the plugin does not load, as after an upgrade of Slurm; make it "
                    "`required` in {}",
                    quote(stack));
    }
    return {};
}

} // namespace

std::optional<std::string> find_configuration() {
    if (const char *named = getenv("SLURM_CONF"); named != nullptr && *named == '/') {
        return named;
    }
    for (const char *file : {"/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"}) {
        if (access(file, F_OK) == 0) {
            return file;
        }
    }
    return std::nullopt;
}

Setup check_setup(const std::string &file) {
    Setup setup{file};
    const auto lines = lines_of(file);
    if (!lines) {
        setup.problems.push_back(lines.error().message);
        return setup;
    }
    if (const auto loaded = check_plugin(relative_to(file, value_of(*lines, "plugstackconfig", "plugstack.conf")));
        !loaded) {
        setup.problems.push_back(loaded.error().message);
    }
    if (!value_of(*lines, "proctracktype", "cgroup").ends_with("cgroup")) {
        setup.problems.emplace_back("no job starts: set ProctrackType=proctrack/cgroup");
    }
    const std::string plugin =
        value_of(lines_of(relative_to(file, "cgroup.conf")).value_or(std::vector<Line>()), "cgroupplugin");
    if (plugin == "cgroup/v1" || plugin == "disabled") {
        setup.problems.push_back(
            fmt::format("no job starts: cgroup.conf has CgroupPlugin={}, and not cgroup/v2", plugin));
    }
    // Each of these implies `associations`.
    const std::vector<std::string> enforced = split(in_lower_case(value_of(*lines, "accountingstorageenforce")), ',');
    if (std::ranges::none_of(enforced, [](const std::string &word) {
            return starts_with_any(word, {"associations", "limits", "qos", "safe", "wckeys", "all", "1", "2"});
        })) {
        setup.warnings.emplace_back(
            "a user can name any account, and so any project: set AccountingStorageEnforce=associations");
    }
    return setup;
}

} // namespace bulkhead::slurm
