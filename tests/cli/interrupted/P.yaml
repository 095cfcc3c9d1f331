name: P
roots: [/srv/b]
