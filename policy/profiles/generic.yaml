# What every profile starts from, and all that a command with no profile of its own gets.
filesystem_policy:
  include: [system, developer]
  read_write: ["${CHECKOUT}"]
  # Where package managers install what their launchers in PATH start.
  read_only: ["${HOME}/.local/share/pnpm", "${HOME}/.bun/install/global", "${HOME}/.config/yarn/global"]
  deny: ["${CHECKOUT}/**/.env*"]
  except: ["${CHECKOUT}/**/.env.{example,sample,template}", "${CHECKOUT}/**/{node_modules,site-packages}"]
process: {pid_namespace: true}
home: {}
# For downloads only: anyone can have an account at a registry, and publish there.
network_policies:
  registries:
    binaries: [{path: "/**"}]
    endpoints:
      - host: registry.npmjs.org
        port: 443
        protocol: rest
        enforcement: enforce
        allow_encoded_slash: true
        rules: [{allow: {method: GET, path: "**"}}, {allow: {method: POST, path: "/-/npm/v1/security/**"}}]
      - {host: registry.yarnpkg.com, port: 443, protocol: rest, enforcement: enforce, access: read-only, allow_encoded_slash: true}
      - {host: pypi.org, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: files.pythonhosted.org, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: index.crates.io, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: static.crates.io, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: index.rubygems.org, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: rubygems.org, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: repo.maven.apache.org, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: repo1.maven.org, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: conda.anaconda.org, port: 443, protocol: rest, enforcement: enforce, access: read-only}
