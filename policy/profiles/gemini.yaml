# Gemini CLI. It adds to generic.yaml.
filesystem_policy:
  # Your instructions for it. Its settings stay outside, since they hold tokens and commands.
  read_only: ["${HOME}/.gemini/{GEMINI.md,commands,skills}"]
environment:
  keep: [GEMINI_MODEL, GOOGLE_CLOUD_PROJECT, GOOGLE_CLOUD_LOCATION, GOOGLE_GENAI_USE_*]
  set:
    GEMINI_SANDBOX: "false" # its own cannot start inside ours
    NO_BROWSER: "true" # the login then prints its address
home:
  files:
    .gemini/settings.json: |
      {"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
       "privacy": {"usageStatisticsEnabled": false}}
network_policies:
  api:
    binaries: [{path: "/**"}]
    endpoints:
      - {host: generativelanguage.googleapis.com, port: 443}
      - {host: cloudcode-pa.googleapis.com, port: 443}
      - {host: oauth2.googleapis.com, port: 443} # the login
credentials:
  - {variable: GEMINI_API_KEY, hosts: [generativelanguage.googleapis.com], url_variable: GOOGLE_GEMINI_BASE_URL}
  - {variable: GOOGLE_API_KEY, hosts: [generativelanguage.googleapis.com], url_variable: GOOGLE_GEMINI_BASE_URL}
