// Sizes, times, names and lists, written as people read them.
#pragma once

#include "reader/process.h"

namespace cuguard::tool {

using Processes = std::vector<const Process*>;
using Lines = std::vector<std::string>;

std::string size_text(uint64_t bytes);     ///< "2.2 MiB"
std::string setting_text(uint64_t bytes);  ///< "256M", as CUGUARD_RESERVE takes it; rounds down.
std::string count_text(uint64_t count);    ///< "1,412"
std::string counted(uint64_t count, std::string_view noun);  ///< "1 plan", "1,412 plans"
std::string duration_text(double duration);                  ///< "46 h"
/// "2026-03-09 13:36:10 +0100", on the clock and in the zone of the process's host.
std::string date_text(const Process& process, double time);
std::string signal_name(int signal);
std::string_view library_name(Library library);
std::string version_text(uint32_t cuda_version);  ///< 12040 gives "12.4"

std::string ranks_text(std::vector<int> ranks);  ///< "ranks 0-2, 5"
std::string short_name(const Process& process);  ///< "rank 3", or "pid 4711"
std::string full_name(const Process& process);   ///< "rank 3 (node07, pid 4711)"
std::string names_text(const Processes& processes);
std::string device_text(const Device& device);  ///< "cuda:3 (PCI 0000:82:00.0)"

/// Joins the first `most` items, and counts the others.
std::string join(const Lines& items, std::string_view separator, size_t most = SIZE_MAX);
std::string shorten(std::string_view text, size_t limit);
std::string capitalized(std::string text);
/// Whether `text` holds one of the words, which are in lower case, in any case.
bool mentions(std::string_view text, std::initializer_list<std::string_view> words);

/// Processes that share a description, the largest group first.
std::vector<std::pair<std::string, Processes>> group_by(
    const Processes& processes, const std::function<std::string(const Process&)>& describe);

}  // namespace cuguard::tool
