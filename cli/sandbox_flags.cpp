#include "cli/sandbox_flags.h"

#include "base/text.h"
#include "policy/decision/presets.h"
#include "policy/format/sandbox_policy.h"
#include "sandbox/spec/profile.h"
#include <CLI/CLI.hpp>

namespace bulkhead::cli {

std::vector<Option> add_sandbox_flags(Command &command, sandbox::Options &options) {
    command.text("--session", options.session, "NAME", "The value of ${SESSION}, and a label on denials");
    Option hosts = command
                       .list("--allow-host", options.allowed_hosts, "HOST[:PORT]",
                             "A host to reach, on port 443 unless stated. No other is")
                       ->delimiter(',');
    Option closed =
        command.flag("--no-network", options.no_network, "Reach no host, whatever the policy allows")->excludes(hosts);
    return {command.text("--policy", options.policy_file, "FILE", "A sandbox policy"),
            add_profile_flag(command, options),
            add_variable_flag(command, options),
            command.flag("--ssh-agent", options.ssh_agent, "Sign commits and push with the keys in your ssh agent"),
            command.text("--project", options.project, "NAME", "The project to run in"),
            command.text("--user", options.user, "NAME|self", "Who to run as, whatever the policy says"),
            command.list("--ro", options.read_only, "PATH", "A path to read and execute"),
            command.list("--rw", options.read_write, "PATH", "A path to change too. A missing one is made"),
            command.list("--deny", options.deny, "PATH", "A path to refuse, or a pattern such as '**/.env'"),
            command.list("--private", options.private_directories, "PATH", "A directory to replace with an empty one"),
            command.list("--socket", options.sockets, "PATH", "A Unix socket outside to connect to"),
            command.list("--include", options.presets, "PRESET", "A preset to add to system")
                ->delimiter(',')
                ->check(one_of(policy::preset_names())),
            command.list("--layers", options.layers, "TEXT", "Exactly these layers, with commas between")
                ->delimiter(',')
                ->check(one_of({"bpf", "landlock", "mounts"})),
            hosts,
            closed,
            command.flag("--open-network", options.open_network, "Ignore the policy's network rules")
                ->excludes(hosts)
                ->excludes(closed),
            command.list("--connect", options.connect_ports, "PORT", "A port of this machine's loopback to reach")
                ->delimiter(','),
            command.list("--listen", options.listen_ports, "PORT", "A port inside to offer on this machine's loopback")
                ->delimiter(','),
            add_gap_flag(command, options)};
}

Option add_profile_flag(Command &command, sandbox::Options &options) {
    // The completion reads the names from this. The home is not looked at, since its storage may hang.
    const std::string help = "A coding agent's policy: one of yours, or " + joined(sandbox::profile_names(""), ",");
    return command.text("--profile", options.profile, "NAME", help.c_str());
}

Option add_variable_flag(Command &command, sandbox::Options &options) {
    return command.list("--env", options.variables, "NAME[=VALUE]", "A variable to pass on, or to set");
}

Option add_gap_flag(Command &command, sandbox::Options &options) {
    return command.list("--accept-gap", options.accepted_gaps, "KIND", "Start although this cannot be enforced")
        ->delimiter(',')
        ->check(one_of(policy::gap_kind_names()));
}

sandbox::Options with_config_folder(sandbox::Options options, const Folders &folders) {
    options.is_config_named = !folders.given_config.empty();
    options.config_directory = options.is_config_named ? folders.given_config : default_config_directory;
    return options;
}

} // namespace bulkhead::cli
