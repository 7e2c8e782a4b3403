// For LD_AUDIT. It keeps the loader for a while in the middle of loading the library that SLOW_LOAD
// names, and makes the file `loading` then.
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#pragma GCC visibility push(default)

extern "C" unsigned la_version(unsigned version) { return version; }

extern "C" unsigned la_objopen(link_map* map, Lmid_t /*lmid*/, uintptr_t* /*cookie*/) {
  const char* name = getenv("SLOW_LOAD");
  if (name != nullptr && strstr(map->l_name, name) != nullptr) {
    close(creat("loading", 0600));
    usleep(500'000);
  }
  return 0;
}

#pragma GCC visibility pop
