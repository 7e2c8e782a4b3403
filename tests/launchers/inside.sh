#!/usr/bin/env bash
# The first process of the tests' namespaces. It stays, to reap the launchers' orphans.
set -eu
[[ $$ == 1 ]] || { echo "run this through make test-launchers" >&2; exit 1; }
echo localhost >/proc/sys/kernel/hostname
ip link set lo up
ip address add 127.0.0.2/8 dev lo # With 127.0.0.1 alone, getaddrinfo finds no IPv4 to use.
python3 -B -m unittest discover -v -s "$(dirname "$0")" "$@" &
wait $!
