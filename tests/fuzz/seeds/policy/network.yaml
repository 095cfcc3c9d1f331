version: 1
network_middlewares:
  guard: {middleware: guard, on_error: fail_closed, endpoints: {include: [guarded.example.test]}}
network_policies:
  model:
    endpoints:
      - {host: model.example.test, port: 443, protocol: rest, enforcement: enforce, access: full, tls: terminate}
      - {host: "*.cloud.example.test", port: 443, protocol: rest, enforcement: enforce, access: read-write}
      - {host: plain.example.test, port: 443}
      - {host: guarded.example.test, port: 443, protocol: rest, access: full}
      - {host: audited.example.test, port: 443, protocol: rest, rules: [{allow: {method: POST, path: /one}}]}
    binaries: [{path: "**/node"}]
  forge:
    endpoints:
      - {host: forge.example.test, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: forge.example.test, port: 443, protocol: graphql, enforcement: enforce, access: read-only, path: /graphql}
      - {host: live.example.test, port: 443, protocol: websocket, enforcement: enforce, access: full}
      - host: robot.example.test
        port: 8000
        protocol: rest
        enforcement: enforce
        allowed_ips: [10.0.0.0/8]
        rules: [{allow: {method: GET, path: "/**/info/refs*"}}, {allow: {method: POST, path: /stop}}]
    binaries: [{path: /usr/bin/git}, {path: "/opt/tools/**"}]
  unused:
    endpoints: [{host: unused.example.test, port: 443}]
loopback: {connect: [5432], listen: [3000]}
credentials: [{variable: T, hosts: [model.example.test]}]
