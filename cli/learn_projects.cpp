#include "cli/learn_projects.h"

#include "base/text.h"
#include "cli/denial_source.h"
#include "config/project_edit.h"
#include "config/project_file.h"
#include "review/learning.h"

#include <algorithm>

namespace bulkhead::cli {
namespace {

constexpr std::string_view note_mark = "# learn:";
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr size_t most_withheld_listed = 100;

std::string note(std::string_view text) {
    return fmt::format("{} {}\n", note_mark, text);
}

std::string withheld_notes(const review::Learning &learning) {
    std::vector<std::pair<int64_t, std::string>> lines;
    for (const auto &[what, tally] : learning.withheld()) {
        const auto &[path, cause] = what;
        lines.emplace_back(
            -tally.denials,
            note(fmt::format("  {}{} ({}{})", path.empty() ? "" : quote(path) + ": ", cause, tally.text(),
                             tally.projects.size() == 1 ? ", in " + *tally.projects.begin() : "")));
    }
    std::ranges::sort(lines);
    std::string text = lines.empty() ? "" : note("Not granted:");
    for (const auto &[order, line] : std::span(lines).first(std::min(lines.size(), most_withheld_listed))) {
        text += line;
    }
    return text + (lines.size() > most_withheld_listed
                       ? note(fmt::format("  and {} more paths", lines.size() - most_withheld_listed))
                       : "");
}

Result<> read_denials(const Lesson &lesson, bool asks_fleet, const Visit &visit) {
    denials::Filter filter{.project = lesson.project};
    filter.since = lesson.since.empty() ? filter.since : TRY(denials::parse_moment(lesson.since));
    if (asks_fleet) {
        return TRY(lesson.fleet.open())->read(filter, visit);
    }
    TRY(stored_denials(lesson.folders, filter, 0, visit));
    return {};
}

// Adds the rules to the files, and gives the notes on them. `names` gets each file that is changed.
Result<std::string> add_rules(const std::vector<review::Proposal> &proposals, const policy::Config &config,
                              policy::ConfigFiles &files, std::vector<std::string> &names) {
    std::string text;
    std::optional<config::ProjectFile> file;
    std::string subject;
    for (const review::Proposal &proposal : proposals) {
        if (subject != proposal.subject) {
            subject = proposal.subject;
            file = TRY(config::ProjectFile::open(files, config, subject));
            names.push_back(file->name());
            text += note(fmt::format("New in {} {}:", subject.starts_with('/') ? "the template for" : "project",
                                     quote(subject)));
        }
        config::ProjectFile attempt = *file; // a failed edit spoils the object, and leaves the text
        const auto added =
            proposal.address ? attempt.allow_address(*proposal.address) : attempt.allow(proposal.kind, proposal.path);
        file = added ? attempt : *file;
        text += note(
            fmt::format("  {}{} {} ({}){}", added ? "" : "not added: ",
                        proposal.address ? "network.allow" : policy::kind_keys.at(static_cast<size_t>(proposal.kind)),
                        quote(policy::as_in_file(proposal.path)), proposal.tally.text(),
                        added ? "" : ": " + added.error().message));
    }
    return text;
}

} // namespace

Result<std::string> learn_from_denials(const Lesson &lesson) {
    policy::ConfigFiles files = TRY(config::read_config_files(lesson.folders.config()));
    const policy::Config config = TRY(config::parse_config(files));
    const std::string subject = lesson.project.empty() ? TRY(normal_path(lesson.template_directory)) : lesson.project;
    policy::ConfigFiles unchanged = files;
    const std::string own_file = TRY(config::ProjectFile::open(unchanged, config, subject)).name();
    const policy::Template *shared = lesson.project.empty() ? &config.template_at(subject)->second : nullptr;

    const site::Site site = TRY(site::resolve_site(config));
    const PathMap<policy::AgentFile> agent_files = lesson.folders.agent_paths().files();
    review::Judge judge(config, site, agent_files);
    review::Learning learning(judge);
    const bool asks_fleet = lesson.fleet.is_known() && lesson.folders.given_state.empty();
    TRY(read_denials(lesson, asks_fleet, [&](const denials::Denial &denial) {
        const auto project = config.projects.find(denial.project);
        if (project != config.projects.end() && (shared == nullptr || config.template_of(project->second) == shared)) {
            learning.add(denial);
        }
    }));

    std::vector<std::string> names;
    std::string text = note(fmt::format("From the denials on {}{}. `bulkhead project apply` takes this file.",
                                        asks_fleet ? "every node" : "this node",
                                        lesson.since.empty() ? "" : " since " + quote(lesson.since)));
    text += TRY(add_rules(learning.proposals(shared), config, files, names));
    text += (names.empty() ? note("There is no new rule.") : "") + withheld_notes(learning);
    std::vector<std::string> documents;
    for (const std::string &name : names) {
        const std::string &document = files.texts.at(name);
        documents.push_back(replaced(document, byte_order_mark, "") + (document.ends_with('\n') ? "" : "\n"));
    }
    return text +
           (names.empty() ? replaced(unchanged.texts.at(own_file), byte_order_mark, "") : joined(documents, "---\n"));
}

std::string without_learning_notes(const std::string &text) {
    std::string kept;
    for (const std::string_view line : config::lines_with_ends(text)) {
        const std::string_view bare = line.starts_with(byte_order_mark) ? line.substr(byte_order_mark.size()) : line;
        kept += bare.starts_with(note_mark) ? "" : line;
    }
    return kept;
}

} // namespace bulkhead::cli
