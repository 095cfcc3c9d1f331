# Claude Code. It adds to generic.yaml.
filesystem_policy:
  # Your instructions for it. Its settings stay outside, since they hold tokens and commands.
  read_only:
    - "${HOME}/.claude/{CLAUDE.md,agents,commands,rules,skills}"
    - "${HOME}/.claude/local" # an older installer's
process:
  arguments: [--settings, '{"sandbox": {"enabled": false}}'] # its own cannot start inside ours
environment:
  keep: [ANTHROPIC_MODEL, ANTHROPIC_DEFAULT_*_MODEL]
  set: # these would need other hosts
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    DISABLE_AUTOUPDATER: "1"
network_policies:
  api:
    binaries: [{path: "/**"}]
    endpoints:
      - {host: api.anthropic.com, port: 443}
      - {host: platform.claude.com, port: 443} # the login
credentials:
  - {variable: ANTHROPIC_API_KEY, hosts: [api.anthropic.com], url_variable: ANTHROPIC_BASE_URL}
  - {variable: ANTHROPIC_AUTH_TOKEN, hosts: [api.anthropic.com], url_variable: ANTHROPIC_BASE_URL}
  - {variable: CLAUDE_CODE_OAUTH_TOKEN, hosts: [api.anthropic.com], url_variable: ANTHROPIC_BASE_URL}
