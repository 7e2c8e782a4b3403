#!/usr/bin/env bash
# Prints a clang++ that has libFuzzer and can compile libstdc++'s ranges (16 or later), or fails.
for name in $(compgen -c clang++ | sort -ruV); do
  version=$("$name" -dumpversion)
  resources=$("$name" -print-resource-dir)
  if ((${version%%.*} >= 16)) && [[ -n $(find "$resources/lib/" -name 'libclang_rt.fuzzer*') ]]; then
    echo "$name"
    exit 0
  fi
done 2>/dev/null
exit 1
