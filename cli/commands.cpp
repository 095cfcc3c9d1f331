#include "cli/commands.h"

#include "cli/fleet_address.h"
#include "cli/output.h"

#include <algorithm>
#include <array>

namespace bulkhead::cli {
namespace {

constexpr auto commands = std::to_array<std::pair<std::string_view, void (*)(Command &)>>(
    {{"code", add_code},        {"run", add_run},         {"cache", add_cache},
     {"why", add_why},          {"learn", add_learn},     {"check", add_check},
     {"doctor", add_doctor},    {"agent", add_agent},     {"status", add_status},
     {"reload", add_reload},    {"detach", add_detach},   {"bind", add_bind},
     {"unbind", add_unbind},    {"project", add_project}, {"who", add_who},
     {"denials", add_denials},  {"ps", add_ps},           {"kill", add_kill},
     {"forward", add_forward},  {"gateway", add_gateway}, {"authorize", add_authorize},
     {"export", add_export},    {"migrate", add_migrate}, {"verify", add_verify},
     {"accesses", add_accesses}});

// Declaring every command takes longer than most commands run, so only the named one is declared.
void declare(Command &program, std::string_view named) {
    const bool is_known = std::ranges::any_of(commands, [&](const auto &command) { return command.first == named; });
    for (const auto &[name, add] : commands) {
        if (!is_known || name == named) {
            add(program);
        }
    }
}

// The man page and the completion find the commands by the first word of these headings.
constexpr std::string_view for_users = "Subcommands for anyone who confines a program";
constexpr std::string_view for_nodes = "Subcommands for a node's administrator";
constexpr std::string_view for_projects = "Subcommands for the projects' operator";
constexpr std::string_view for_platforms = "Subcommands for a platform's backend";

constexpr auto help_entries = std::to_array<Help>({
    {"code", "--allow-host docs.example.org claude", for_users},
    {"cache", "list", for_users},
    {"cache list", "--json"},
    {"cache remove", "~/my-checkout"},
    {"run", "--policy ~/coding-agent.yaml -- my-agent", for_users},
    {"check", "~/coding-agent.yaml", for_users},
    {"doctor", "--json", for_users},
    {"learn", "-o policy.yaml -- make", for_users},
    {"why", "--project genomics write /data/shared/index", for_users},
    {"agent", "--config /etc/bulkhead", for_nodes},
    {"status", "--json", for_nodes},
    {"reload", "", for_nodes},
    {"detach", "", for_nodes},
    {"bind", "--project genomics /system.slice/indexer.service", for_nodes},
    {"unbind", "/system.slice/indexer.service", for_nodes},
    {"project", "list", for_projects},
    {"project list", "--json"},
    {"project show", "genomics"},
    {"project apply", "genomics.yaml"},
    {"project delete", "genomics --kill"},
    {"project add-root", "genomics /data/sessions/s17"},
    {"project remove-root", "genomics /data/sessions/s17 --kill"},
    {"project release", "/data/sessions/s17"},
    {"project move-root", "/data/sessions/s17 --to proteomics"},
    {"project share", "genomics /data/genomics/results --with proteomics"},
    {"project unshare", "genomics /data/genomics/results"},
    {"project set-mode", "genomics ownership"},
    {"project add-prefix", "genomics s3://datasets/genomics/"},
    {"project allow", "genomics /datasets/reference --dry-run"},
    {"project follow", "genomics"},
    {"project history", "--json"},
    {"project undo", "--dry-run"},
    {"who", "/data/genomics/results", for_projects},
    {"ps", "--project genomics --stale", for_projects},
    {"kill", "--project genomics --job 1234", for_projects},
    {"denials", "--since 1h --by project,reason", for_projects},
    {"accesses", "--path /data/genomics/cohort --since 30d --by user", for_projects},
    {"forward", "--to 'host=db dbname=bulkhead'", for_projects},
    {"gateway", "--root /data --token-file /etc/gateway.token", for_platforms},
    {"authorize", "--project genomics -- /data/sessions/s17/plot.png", for_platforms},
    {"export", "iam --project genomics", for_platforms},
    {"export iam", "--project genomics"},
    {"migrate", "--from /data --to /data/projects --map sessions.csv --dry-run", for_platforms},
    {"verify", "--from /data --to /data/projects --map sessions.csv", for_platforms},
});

} // namespace

int run_command_line(int count, char **words) {
    try {
        const std::string_view named = count > 1 ? words[1] : "";
        std::vector<std::string> copies(words + 1, words + count);
        if (const auto hidden = hide_addresses({words + 1, copies.size()}); !hidden) {
            return report(hidden.error(), bad_input);
        }
        const int status = Command::dispatch(std::move(copies), [&](Command &program) { declare(program, named); });
        return fflush(stdout) == 0 ? status : report(fail_errno("cannot write the output").value(), failure);
    } catch (const std::exception &error) {
        return report({error.what()}, failure);
    }
}

const Help *help_for(std::string_view command) {
    const auto *found = std::ranges::find(help_entries, command, &Help::command);
    return found == help_entries.end() ? nullptr : found;
}

} // namespace bulkhead::cli
