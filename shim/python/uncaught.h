// Records the Python exception that ends the job. Python raises an audit event just before it calls
// sys.excepthook, so a custom hook hides nothing and a kill during teardown loses nothing.
#pragma once

namespace cuguard::python {

void watch_uncaught_exceptions();

}  // namespace cuguard::python
