# Codex. It adds to generic.yaml.
filesystem_policy:
  # Your instructions for it. Its settings stay outside, since they hold tokens and commands.
  read_only: ["${HOME}/.codex/{AGENTS.md,prompts}", "${HOME}/.agents/skills"]
home:
  files:
    .codex/config.toml: |
      sandbox_mode = "danger-full-access" # its own sandbox cannot start inside ours
      check_for_update_on_startup = false
      [analytics]
      enabled = false
      [features]
      plugins = false # which it would fetch from GitHub at each start
network_policies:
  api:
    binaries: [{path: "/**"}]
    endpoints:
      - {host: api.openai.com, port: 443}
      - {host: chatgpt.com, port: 443}
      - {host: auth.openai.com, port: 443} # the login
credentials:
  - {variable: OPENAI_API_KEY, hosts: [api.openai.com], url_variable: OPENAI_BASE_URL}
  - {variable: CODEX_API_KEY, hosts: [api.openai.com], url_variable: OPENAI_BASE_URL}
