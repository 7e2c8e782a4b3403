# shellcheck shell=bash
# The part of needs.sh that gets what builds aarch64's files. Nothing is installed on the
# system. docs/internals/aarch64.md says where each piece comes from.

AARCH64_TOOLCHAIN=(gxx_impl_linux-aarch64=14 sysroot_linux-aarch64=2.28 catch2=2 m4)
AARCH64_LIBRARIES=(libarchive=3.8 bzip2 liblzma-devel zlib zstd libstdcxx)

# private_apt ARCHITECTURE ARGUMENT...: apt-get on Debian's or Ubuntu's own sources, with lists of
# its own and as if nothing were installed. It downloads into the working directory.
private_apt() {
  local state=$DEPS/apt-$1
  local apt=(apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Sandbox::User="$(id -un)"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
    -o "Dir::Cache::Archives=$PWD" -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-)
  shift
  if ! has_command apt-get; then
    echo "aarch64's files need apt-get, to download: ${*:2}" >&2
    exit 1
  fi
  if [[ ! -e $state/updated ]]; then
    mkdir -p "$state/lists/partial"
    touch "$state/status"
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' |
      grep -E '/(debian|ubuntu)[-a-z]*/? ' | sort -u | sed 's/.*/deb &\ndeb-src &/' >"$state/sources.list"
    "${apt[@]}" update
    touch "$state/updated"
  fi
  mkdir -p partial
  "${apt[@]}" "$@"
}

# credit NAME VERSION LICENCE FILE: for bundle.sh, which knows the rest from conda's records.
credit() {
  install -D -m 644 -t "$aarch64_libraries/share/credits/$1" "$4"
  echo "$2 $3" >"$aarch64_libraries/share/credits/$1.txt"
}

# Debian's own build needs a newer glibc than a release may.
build_elfutils() {
  local tool=$DEPS/aarch64-toolchain/bin/aarch64-conda-linux-gnu- prefix=$aarch64_libraries name part
  private_apt "$(dpkg --print-architecture)" source --download-only elfutils
  tar -xf elfutils_*.orig.tar.bz2 --strip-components=1
  unset MAKEFLAGS MAKELEVEL BUILD
  PATH=$DEPS/aarch64-toolchain/bin:$PATH
  ./configure -q --host=aarch64-conda-linux-gnu --disable-{nls,debuginfod,libdebuginfod} \
    --disable-dependency-tracking CC="${tool}gcc" CXX="${tool}g++" AR="${tool}ar" CXXFLAGS= \
    CFLAGS='-O2 -w -mbranch-protection=pac-ret' CPPFLAGS="-isystem $prefix/include" \
    LDFLAGS="-L$prefix/lib -Wl,-rpath-link,$prefix/lib" &>configure.log || { cat configure.log >&2 && false; }
  for part in lib/libeu.a libelf/libelf.so libcpu/all backends/libebl_backends_pic.a \
    libebl/libebl_pic.a libdwelf/libdwelf_pic.a libdwfl/libdwfl_pic.a libdw/{known-dwarf.h,libdw.so}; do
    make -s -j"$(nproc)" -C "${part%/*}" "${part#*/}" &>make.log || { cat make.log >&2 && false; }
  done
  for name in elf dw; do
    "${tool}strip" -o "$prefix/lib/lib$name.so.1" "lib$name/lib$name.so"
    patchelf --remove-rpath "$prefix/lib/lib$name.so.1"
    ln -sf "lib$name.so.1" "$prefix/lib/lib$name.so"
  done
  cp libelf/{libelf,gelf}.h libdw/dwarf.h "$prefix/include"
  install -D -m 644 -t "$prefix/include/elfutils" libdw/libdw.h libdwfl/libdwfl.h libdwelf/libdwelf.h version.h
  credit elfutils "$(sed -n 's/^Version: \(.*\)-.*/\1/p' elfutils_*.dsc)" LGPL-3.0-or-later COPYING-LGPLV3
}

# Debian 12 has the last RE2 that does without Abseil, and its static library suits any glibc.
unpack_re2() {
  local package
  private_apt arm64 download libre2-dev libre2-9
  for package in *.deb; do dpkg -x "$package" .; done
  cp usr/lib/aarch64-linux-gnu/libre2.a "$aarch64_libraries/lib"
  cp -r usr/include/re2 "$aarch64_libraries/include"
  credit re2 "$(dpkg -f libre2-dev_*.deb Version)" BSD-3-Clause usr/share/doc/libre2-9/copyright
}

in_scratch_folder() {
  local scratch
  scratch=$(mktemp -d "$DEPS/scratch-XXXXXX")
  (
    cd "$scratch" || exit
    "$@"
  )
  rm -rf "$scratch"
}

# add_library NAME FUNCTION
add_library() {
  [[ -e $aarch64_libraries/share/credits/$1.txt ]] && return
  echo "Getting $1 for aarch64"
  in_scratch_folder "$2"
}

aarch64_libraries=$DEPS/aarch64-libraries
if wants conda-aarch64 || wants compiler-aarch64; then
  mapfile -t specs < <(grep -E '^(patchelf|cli11|fmt|nlohmann_json|spdlog|tomlplusplus)\b' "$here/toolchain.txt")
  conda_environment aarch64-toolchain "${AARCH64_TOOLCHAIN[@]}" "${specs[@]}"
fi
if wants conda-aarch64; then
  CONDA_OVERRIDE_GLIBC=2.28 CONDA_SUBDIR=linux-aarch64 conda_environment aarch64-libraries "${AARCH64_LIBRARIES[@]}"
  add_library re2 unpack_re2
  add_library elfutils build_elfutils
fi
if wants emulator; then
  # shellcheck source=tests/aarch64/needs.sh
  source "$here/../tests/aarch64/needs.sh"
fi
