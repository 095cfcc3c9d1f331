#include "cli/help.h"

#include <algorithm>
#include <array>

namespace bulkhead::cli {
namespace {

// The man page and the completion find the commands by the first word of these.
constexpr std::string_view for_users = "Subcommands for anyone who confines a program";
constexpr std::string_view for_nodes = "Subcommands for a node's administrator";
constexpr std::string_view for_projects = "Subcommands for the projects' operator";
constexpr std::string_view for_platforms = "Subcommands for a platform's backend";

constexpr auto entries = std::to_array<Help>({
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
    {"ps", "--project genomics --stale", for_projects},
    {"kill", "--project genomics --job 1234", for_projects},
    {"denials", "--since 1h --by project,reason", for_projects},
    {"forward", "--to 'host=db dbname=bulkhead'", for_projects},
    {"gateway", "--root /data --token-file /etc/gateway.token", for_platforms},
    {"authorize", "--project genomics -- /data/sessions/s17/plot.png", for_platforms},
    {"export", "iam --project genomics", for_platforms},
    {"export iam", "--project genomics"},
    {"migrate", "--from /data --to /data/projects --map sessions.csv --dry-run", for_platforms},
    {"verify", "--from /data --to /data/projects --map sessions.csv", for_platforms},
});

} // namespace

const Help *help_for(std::string_view command) {
    const auto *found = std::ranges::find(entries, command, &Help::command);
    return found == entries.end() ? nullptr : found;
}

} // namespace bulkhead::cli
