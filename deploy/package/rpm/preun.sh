# shellcheck shell=sh
[ "$1" != 0 ] || /usr/share/bulkhead/node.sh remove
