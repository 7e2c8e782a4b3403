#!/usr/bin/env bash
# run.sh BINARY...: runs the cases of these aarch64 test programs.
# Each is first tried under qemu-user with 4 KiB pages. One that passes there must pass with 64 KiB
# pages too. Any other must pass under qemu-system, which is slower but has a real kernel.
# qemu-user makes up a process's own start time, which is right only by chance. So a case that asks
# whether a process lives passes there now and then, and belongs to qemu-system too.
set -uo pipefail

here=$(dirname "$0")
results=$(dirname "$1")/emulated
mkdir -p "$results"
: >"$results/tally"
: >"$results/tally-64k"
export TEST_LIMIT=900

run_in() { TEST_FILTER=${2:+grep -xFf $2} "$here/emulate.sh" "$1" tests/run.sh "${binaries[@]}"; }

is_steady() {
  echo "$1" >"$results/control"
  for _ in {1..10}; do run_in 4k "$results/control" >/dev/null || return 1; done
}

binaries=("$@")
echo "qemu-user, 4 KiB pages (see $results/4k.log):"
TEST_TALLY=$results/tally run_in 4k >"$results/4k.log"
sed -n 's/^passed: //p' "$results/tally" >"$results/passed"
sed -En 's/^(failed|skipped): //p' "$results/tally" >"$results/left"
echo "$(wc -l <"$results/passed") passed, and $(wc -l <"$results/left") are left to qemu-system"

status=0
[[ -s $results/tally ]] || status=1
if [[ -s $results/passed ]]; then
  echo "qemu-user, 64 KiB pages (see $results/64k.log):"
  TEST_TALLY=$results/tally-64k run_in 64k "$results/passed" | tee "$results/64k.log" | tail -n 1
  grep -q ^passed "$results/tally-64k" || status=1
  mapfile -t failed < <(sed -n 's/^failed: //p' "$results/tally-64k")
  for name in "${failed[@]}"; do
    if is_steady "$name"; then
      echo "FAILED only with 64 KiB pages: $name"
      status=1
    else
      echo "Left to qemu-system, since it fails with 4 KiB pages too: $name"
      echo "$name" >>"$results/left"
    fi
  done
fi
if [[ -s $results/left ]]; then
  echo "qemu-system:"
  # It has one slow processor, on which two cases that wait for a hang starve each other.
  TEST_JOBS=1 run_in system "$results/left" || status=1
fi
exit "$status"
