// Notes the exceptions that a wrapper catches, and that may be why the job ends. Raising and
// catching run no code of the shim's: it looks when an exception is freed, when its traceback is
// read, and when the program asks to exit. It keeps no reference, so no tensor lives longer.
#pragma once

#include "python/objects.h"

namespace cuguard::python {

/// Whether a code object was in the stack of a GPU call. It is set before the watch begins.
inline bool (*has_made_gpu_calls)(Word code) = nullptr;

/// These hooks need no GIL to be set, which a main thread that only joins the others never offers.
void watch_exception_types();

/// With the GIL, as are the rest.
void watch_exit_functions();

/// The program reads the frame of a traceback's entry.
void note_traceback_read(Word entry);

}  // namespace cuguard::python
