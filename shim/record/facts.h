// What is recorded once about the process. Signal-safe.
#pragma once

namespace cuguard::record {

void write_process_facts();

}  // namespace cuguard::record
