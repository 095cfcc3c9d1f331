name: Q
roots: [/srv/q]
