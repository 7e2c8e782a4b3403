#!/usr/bin/env bash
# bundle.sh TOOLCHAIN PREFIX: completes an installed tree of released files. It adds libunwind and
# the licences of what is linked in, and checks that the files need nothing but glibc 2.28.
set -euo pipefail

toolchain=$1
prefix=$2
tool=$toolchain/bin/x86_64-conda-linux-gnu-
licences=$prefix/share/licenses/cuguard
BUNDLED=(bzip2 cli11 elfutils fmt liblzma-static libstdcxx-devel_linux-64 libunwind
  nlohmann_json spdlog zlib zstd-static)

fail() {
  echo "$*" >&2
  exit 1
}

field() { sed -n "s/^ *\"$1\": \"\(.*\)\",\?$/\1/p" "$2" | head -n 1; }

record_of() { echo "$toolchain/conda-meta/$1"-[0-9]*.json; }
licences_of() { echo "$(field extracted_package_dir "$(record_of "$1")")/info/licenses"; }

add_licence() {
  local record source
  record=$(record_of "$1")
  source=$(licences_of "$1")
  if [[ $1 == libstdcxx* ]]; then source=$toolchain/share/licenses/libstdc++; fi
  [[ -d $source ]] || fail "the licence of $1 has left conda's package cache: remove $toolchain"
  mkdir -p "$licences/$1"
  cp -rL "$source/." "$licences/$1"
  printf '%-34s %s\n' "$1 $(field version "$record")" "$(field license "$record")"
}

check_needs() {
  local others newest
  others=$("${tool}readelf" -d "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' |
    grep -Ev '^(lib(c|m|dl|rt|pthread)\.so|ld-linux)' || true)
  [[ -z $others ]] || fail "$1 needs more than glibc: $others"
  newest=$("${tool}readelf" -V "$1" | grep -o 'GLIBC_[0-9.]*' | cat - <(echo GLIBC_2.28) | sort -V | tail -n 1)
  [[ $newest == GLIBC_2.28 ]] || fail "$1 needs $newest"
}

install -m 755 "$toolchain/lib/libunwind.so.8" "$prefix/libexec/cuguard/libunwind.so.8"
"${tool}strip" --strip-debug "$prefix/bin/cuguard" "$prefix/libexec/cuguard/libcuguard.so"
# The compiler records the toolchain's own folder as a place to search.
"$toolchain/bin/patchelf" --remove-rpath "$prefix/bin/cuguard" "$prefix/libexec/cuguard/libcuguard.so"
for file in "$prefix/bin/cuguard" "$prefix"/libexec/cuguard/*; do check_needs "$file"; done

{
  echo "cuguard's released files contain these libraries, as conda-forge builds them from their"
  echo "makers' sources. Each folder here has one library's licence. To link cuguard with another"
  echo "elfutils, change packaging/toolchain.txt in cuguard's source and run \`make tarball\`."
  echo
  for package in "${BUNDLED[@]}"; do add_licence "$package"; done
} >"$licences/BUNDLED"
# The licences of elfutils and libstdc++ are additions to this one, which their packages leave out.
cp "$(licences_of binutils_impl_linux-64)/COPYING3" "$licences/GPL-3.0"
