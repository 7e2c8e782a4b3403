// An alternate signal stack for every thread, so that a stack overflow can be recorded.
#pragma once

#include <pthread.h>

namespace cuguard::crash {

/// For the thread that loads the shim.
void give_first_signal_stack();

/// pthread_create, for a thread that starts with a signal stack.
int create_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                  void* argument);

}  // namespace cuguard::crash
