name: P
follows: /srv/labs
# kept
mode: ownership
filesystem_policy: {"read_only": [/srv/data]}
