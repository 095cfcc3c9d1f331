# OpenCode, with the providers below. It adds to generic.yaml.
filesystem_policy:
  # Your instructions for it. Its settings stay outside, since they hold tokens and commands.
  read_only: ["${HOME}/.config/opencode/{AGENTS.md,agents,commands,skills}"]
environment:
  set: {OPENCODE_DISABLE_AUTOUPDATE: "1"}
home:
  files: # its snapshots are a repository with a `core.worktree`, which `developer` refuses
    .config/opencode/opencode.json: |
      {"snapshot": false}
network_policies:
  api:
    binaries: [{path: "/**"}]
    endpoints:
      - {host: api.anthropic.com, port: 443}
      - {host: api.openai.com, port: 443}
      - {host: generativelanguage.googleapis.com, port: 443}
      - {host: openrouter.ai, port: 443}
      - {host: models.opencode.ai, port: 443, protocol: rest, enforcement: enforce, access: read-only} # the list of models
credentials:
  - {variable: ANTHROPIC_API_KEY, hosts: [api.anthropic.com], url_variable: ANTHROPIC_BASE_URL}
  - {variable: OPENAI_API_KEY, hosts: [api.openai.com], url_variable: OPENAI_BASE_URL}
  - {variable: GOOGLE_GENERATIVE_AI_API_KEY, hosts: [generativelanguage.googleapis.com]}
  - {variable: OPENROUTER_API_KEY, hosts: [openrouter.ai]}
