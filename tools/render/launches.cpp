#include "render/launches.h"

#include <fmt/core.h>

#include "render/stacks.h"

namespace cuguard::tool {

std::string kernel_text(const KernelName& kernel) {
  if (kernel.name.empty()) return "a kernel without a name";
  return shorten(kernel.name, 100) +
         (kernel.functor.empty() ? "" : "<" + shorten(kernel.functor, 60) + ">");
}

std::string place_text(const LaunchPlace& place, size_t depth) {
  return python_site(place.frames, depth) +
         (place.backward.empty() ? "" : ", under backward() at " + python_site(place.backward, 1));
}

std::string LaunchList::name(const format::Launch& launch) const {
  if ((launch.flags & format::kReplay) != 0) return fmt::format("graph {}", launch.graph);
  const auto found = names_.find(launch.kernel);
  return kernel_text(found != names_.end() ? found->second : KernelName());
}

std::string LaunchList::text(const format::Launch& launch) const {
  const bool replay = (launch.flags & format::kReplay) != 0;
  return fmt::format(
      "launch #{} of {}({}stream={})", number(launch), name(launch),
      replay ? "" : fmt::format("grid={}x{}x{}, ", launch.grid_x, launch.grid_y, launch.grid_z),
      launch.stream);
}

uint64_t LaunchList::number(const format::Launch& launch) const {
  const std::vector<format::Stream>& streams = record_.process().streams;
  return launch.stream < streams.size() ? full_number(launch, streams[launch.stream])
                                        : launch.number;
}

const std::string& LaunchList::site(const format::Launch& launch) {
  const auto [entry, added] = sites_.try_emplace({launch.python_stack, launch.backward_stack});
  if (added) entry->second = place_text(launch_place(record_, launch), 1);
  return entry->second;
}

}  // namespace cuguard::tool
