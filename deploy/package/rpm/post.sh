# shellcheck shell=sh
if [ "$1" = 1 ]; then action=install; else action=upgrade; fi
/usr/share/bulkhead/node.sh "$action"
