#!/usr/bin/env bash
# emulate.sh MODE COMMAND...: runs a command in an Arm system that sees the source, $BUILD and $DEPS
# where this one does. Its processor signs return addresses.
#   4k, 64k   qemu-user, with pages of that size. This machine's kernel does the rest.
#   system    qemu-system, with Debian's arm64 kernel.
# All that it mounts or registers is in a user namespace of its own.
set -euo pipefail

if [[ -z ${IN_OWN_NAMESPACE:-} ]]; then
  IN_OWN_NAMESPACE=1 exec unshare --user --map-root-user --mount "$0" "$@"
fi

mode=$1
shift
root=$DEPS/aarch64-root
# The usual algorithm for signatures takes most of an emulated program's time.
cpu=max,pauth-impdef=on
variables=(PATH=/usr/bin:/usr/sbin HOME=/tmp TEST_EMULATED=1 TEST_PYTHON=/usr/bin/python3
  TEST_PYTHONS="/usr/bin/python3 $DEPS/aarch64-python/bin/python3.14t")
for name in ONLY TIMES DEATHS "${!TEST_@}"; do
  if [[ -n ${!name:-} ]]; then variables+=("$name=${!name}"); fi
done

mount --bind "$root" "$root"
mount -t tmpfs tmpfs "$root/tmp"
for folder in "$PWD" "$(realpath "$BUILD")" "$DEPS"/aarch64-{toolchain,libraries,cuda,python}; do
  mkdir -p "$root$folder"
  mount --rbind "$folder" "$root$folder"
done

run_in_qemu_user() {
  # An ELF header for a 64-bit, little-endian program of machine 183.
  local magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
  local mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
  for folder in /proc /sys /dev; do mount --rbind "$folder" "$root$folder"; done
  if ! mount -t binfmt_misc binfmt_misc "$root/mnt"; then
    echo "Emulating aarch64 needs Linux 6.7 or later, where a user namespace has its own binfmt_misc." >&2
    exit 1
  fi
  echo ":aarch64:M::$magic:$mask:$DEPS/aarch64-qemu/usr/bin/qemu-aarch64-static:FP" >"$root/mnt/register"
  if [[ $mode == 64k ]]; then variables+=(QEMU_PAGESIZE=65536); fi
  exec env -i "${variables[@]}" QEMU_CPU=$cpu unshare --root="$root" --wd="$PWD" "$@"
}

run_in_qemu_system() {
  local first=$root/tmp/first
  cp -r "$DEPS/aarch64-kernel/first" "$first"
  cp "$(dirname "$0")/init" "$first"
  printf '%q ' exec env -i -C "$PWD" "${variables[@]}" "$@" >"$first/command"
  (cd "$first" && find . | cpio --quiet -o -H newc >../first.cpio)
  # Its clock counts instructions, so that a slow or busy machine fails no test of timing.
  qemu-system-aarch64 -M virt -cpu $cpu -icount shift=0 -m 6G -display none -monitor none -nic none -no-reboot \
    -serial stdio -kernel "$DEPS/aarch64-kernel/image" -initrd "$first.cpio" \
    -append 'console=ttyAMA0 loglevel=1 panic=-1 mitigations=off' \
    -fsdev "local,id=root,path=$root,security_model=none,readonly=on,multidevs=remap" \
    -device virtio-9p-device,fsdev=root,mount_tag=root </dev/null |
    sed -u 's/\r$//; /^status 0$/Q0; /^status [0-9]*$/Q1; ${p;Q1}'
}

mkdir -p "$root/mnt"
if [[ $mode == system ]]; then run_in_qemu_system "$@"; else run_in_qemu_user "$@"; fi
