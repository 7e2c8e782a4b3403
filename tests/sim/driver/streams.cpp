#include "sim/driver/streams.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "sim/driver/card.h"

struct CUstream_st {
  CUcontext context = nullptr;
  std::deque<sim::Work> pending;
  std::atomic<uint64_t> submitted = 0;
  std::atomic<uint64_t> finished = 0;
  std::atomic<CUstreamCaptureStatus> capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id capturer;
  CUgraph graph = nullptr;
};

struct CUevent_st {
  CUcontext context = nullptr;
  std::atomic<CUstream> stream = nullptr;
  std::atomic<uint64_t> position = 0;
  std::atomic<bool> captured = false;
  std::vector<std::pair<CUstream, uint64_t>> others;  ///< After cuCtxRecordEvent.
};

namespace sim {
namespace {

constexpr uint64_t kStreamBytes = 2 * kMiB;
constexpr uint64_t kGraphBytes = 2 * kMiB;
constexpr uint64_t kQueueDepth = 1024;

std::atomic<bool> stops_in_next_query = false;
std::atomic<uint64_t> next_query_milliseconds = 0;
std::atomic<uint64_t> next_stream_query_milliseconds = 0;

// Nothing here is destroyed, because programs call CUDA while they exit.
std::recursive_mutex mutex;  // Over every queue and graph. Work may ask about other streams.
auto& default_streams = *new std::array<CUstream_st, kMaxDevices>;
auto& streams = *[] {
  auto* all = new std::vector<CUstream>;
  for (int device = 0; device < kMaxDevices; ++device) {
    default_streams[device].context = primary_context(device);
    all->push_back(&default_streams[device]);
  }
  return all;
}();
std::atomic<int> open_captures;
std::atomic<uint64_t> synchronizations;
std::atomic<uint64_t> stream_writes;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream resolve(CUstream stream) {
  const bool is_default =
      stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  return is_default ? &default_streams[current_context()->device] : stream;
}

bool has_reached(CUstream stream, uint64_t position) {
  if (stream->finished >= position) return true;
  const std::lock_guard lock(mutex);
  for (; !stream->pending.empty() && stream->context->sticky_error == CUDA_SUCCESS &&
         stream->pending.front()();
       ++stream->finished) {
    stream->pending.pop_front();
  }
  return stream->finished >= position;
}

CUresult wait_until(CUstream stream, uint64_t position) {
  while (!has_reached(stream, position)) {
    sim_advance();
    SIM_TRY(stream->context->sticky_error.load());
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return CUDA_SUCCESS;
}

/// In one hardware queue, work starts only once all that came before it has started.
Work in_turn(const Work& work) {
  static const bool has_one_queue = setting("CUDA_DEVICE_MAX_CONNECTIONS", 8) == 1;
  static uint64_t queued = 0;
  static uint64_t started = 0;
  if (!has_one_queue) return work;
  return [work, place = queued++] {
    if (started == place) ++started;
    return started > place && work();
  };
}

CUresult ruin_capture(CUstream stream, CUresult error) {
  if (is_capturing(stream)) stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  return error;
}

CUresult check_may_ask(CUstream stream) {
  SIM_TRY(check_context());
  if (!is_capturing(stream)) return check_no_capture();
  return ruin_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult check_may_ask(CUevent event) {
  SIM_TRY(check_driver());
  if (event == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  SIM_TRY(event->context->sticky_error.load());
  return event->captured ? ruin_capture(event->stream, CUDA_ERROR_CAPTURED_EVENT)
                         : check_no_capture();
}

}  // namespace

bool is_capturing(CUstream stream) {
  return resolve(stream)->capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

CUresult launch(CUstream stream, const Work& work) {
  static const bool blocks = setting("CUDA_LAUNCH_BLOCKING", 0) != 0;
  stream = resolve(stream);
  if (is_capturing(stream)) return work ? sim_enqueue(stream, work) : CUDA_SUCCESS;
  if (!work && stream->finished == stream->submitted) return CUDA_SUCCESS;
  SIM_TRY(wait_until(stream, std::max(stream->submitted.load(), kQueueDepth) - kQueueDepth));
  SIM_TRY(sim_enqueue(
      stream, work ? work : [] { return true; }));
  return blocks ? wait_until(stream, stream->submitted) : CUDA_SUCCESS;
}

void capture_node(CUstream stream, CUfunction function) {
  if (!is_capturing(stream)) return;
  const std::lock_guard lock(mutex);
  resolve(stream)->graph->nodes.push_back(new CUgraphNode_st{function});
}

CUcontext context_of(CUstream stream) { return resolve(stream)->context; }

CUresult check_no_capture() {
  if (open_captures == 0 || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  const std::lock_guard lock(mutex);
  for (CUstream stream : streams) {
    if (!is_capturing(stream) || stream->capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    const bool both_global = stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                             thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (both_global || stream->capturer == std::this_thread::get_id()) {
      return ruin_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
  }
  return CUDA_SUCCESS;
}

CUresult wait_for_context() {
  SIM_TRY(check_context());
  SIM_TRY(check_no_capture());
  ++synchronizations;
  std::unique_lock lock(mutex);
  const std::vector<CUstream> all = streams;
  lock.unlock();
  for (CUstream stream : all) {
    if (stream->context != current_context()) continue;
    SIM_TRY(wait_until(stream, stream->submitted));
  }
  return CUDA_SUCCESS;
}

}  // namespace sim

using namespace sim;

uint64_t sim_synchronizations() { return synchronizations; }

CUresult sim_enqueue(CUstream stream, const Work& work) {
  SIM_TRY(check_context());
  stream = resolve(stream);
  const std::lock_guard lock(mutex);
  if (is_capturing(stream)) {
    stream->graph->works.push_back(work);
  } else {
    stream->pending.push_back(in_turn(work));
    has_reached(stream, ++stream->submitted);
  }
  return CUDA_SUCCESS;
}

CUresult sim_occupy(CUstream stream, uint64_t milliseconds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  return sim_enqueue(stream, [end] { return std::chrono::steady_clock::now() >= end; });
}

void sim_advance() {
  const std::lock_guard lock(mutex);
  for (CUstream stream : streams) has_reached(stream, stream->submitted);
}

CUresult cuCtxSynchronize() {
  SIM_TRY(wait_for_context());
  release_idle_pools(current_context()->device);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned /*flags*/, int /*priority*/) {
  SIM_TRY(check_context());
  if (stream == nullptr) return CUDA_ERROR_INVALID_VALUE;
  SIM_TRY(take_for("cuStreamCreate", kStreamBytes));
  const std::lock_guard lock(mutex);
  *stream = streams.emplace_back(new CUstream_st{.context = current_context()});
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}

// The stream itself stays, so that its work finishes and its events can be asked.
CUresult cuStreamDestroy_v2(CUstream stream) {
  SIM_TRY(check_context());
  if (stream != resolve(stream)) return CUDA_ERROR_INVALID_HANDLE;
  give(stream->context->device, kStreamBytes);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  SIM_TRY(stream > CU_STREAM_PER_THREAD ? check_driver() : check_context());
  *context = context_of(stream);
  return CUDA_SUCCESS;
}

SIM_EXPORT void sim_next_stream_query_takes(uint64_t milliseconds) {
  next_stream_query_milliseconds = milliseconds;
}

CUresult cuStreamQuery(CUstream stream) {
  std::this_thread::sleep_for(
      std::chrono::milliseconds(next_stream_query_milliseconds.exchange(0)));
  SIM_TRY(check_may_ask(stream));
  stream = resolve(stream);
  return has_reached(stream, stream->submitted) ? CUDA_SUCCESS
         : check_context() != CUDA_SUCCESS      ? check_context()
                                                : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  SIM_TRY(check_may_ask(stream));
  ++synchronizations;
  stream = resolve(stream);
  SIM_TRY(wait_until(stream, stream->submitted));
  release_idle_pools(stream->context->device);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  SIM_TRY(check_context());
  *event = new CUevent_st{.context = current_context()};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
  SIM_TRY(check_driver());
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  SIM_TRY(stream > CU_STREAM_PER_THREAD ? check_driver() : check_context());
  stream = resolve(stream);
  if (event == nullptr || event->context != stream->context) return CUDA_ERROR_INVALID_HANDLE;
  event->captured = is_capturing(stream);
  event->position = stream->submitted.load();
  event->stream = stream;
  return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  SIM_TRY(check_driver());
  const std::lock_guard lock(mutex);
  for (CUstream stream : streams) {
    if (stream->context != context) continue;
    if (is_capturing(stream))
      return ruin_capture(stream, reject(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
    event->others.emplace_back(stream, stream->submitted);
  }
  return CUDA_SUCCESS;
}

void sim_stop_in_next_query() { stops_in_next_query = true; }
void sim_next_query_takes(uint64_t milliseconds) { next_query_milliseconds = milliseconds; }

CUresult cuEventQuery(CUevent event) {
  if (stops_in_next_query.exchange(false)) std::ignore = raise(SIGSTOP);
  std::this_thread::sleep_for(std::chrono::milliseconds(next_query_milliseconds.exchange(0)));
  SIM_TRY(check_may_ask(event));
  const bool done =
      (event->stream == nullptr || has_reached(event->stream, event->position)) &&
      std::ranges::all_of(event->others, [](auto at) { return has_reached(at.first, at.second); });
  return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  SIM_TRY(check_may_ask(event));
  ++synchronizations;
  return event->stream != nullptr ? wait_until(event->stream, event->position) : CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  CUstream other = event->stream;
  return sim_enqueue(
      stream, [other, position = event->position.load()] { return has_reached(other, position); });
}

// The value never comes.
CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr /*address*/, cuuint32_t /*value*/,
                                unsigned /*flags*/) {
  return sim_enqueue(stream, [] { return false; });
}

// The function never returns.
SIM_EXPORT CUresult cuLaunchHostFunc_v2(CUstream stream, CUhostFn /*function*/, void* /*data*/,
                                        unsigned /*mode*/) {
  return sim_enqueue(stream, [] { return false; });
}

uint64_t sim_stream_writes() { return stream_writes; }

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                 unsigned /*flags*/) {
  ++stream_writes;
  return sim_enqueue(stream, [address, value] {
    std::atomic_ref(*reinterpret_cast<uint32_t*>(address)).store(value);
    return true;
  });
}

SIM_EXPORT CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t* id, CUgraph* graph,
                                              const CUgraphNode** /*last*/, size_t* /*count*/) {
  SIM_TRY(cuStreamIsCapturing(stream, status));
  *graph = resolve(stream)->graph;
  *id = reinterpret_cast<cuuint64_t>(*graph);
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  SIM_TRY(stream > CU_STREAM_PER_THREAD ? check_driver() : check_context());
  *status = resolve(stream)->capture;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  SIM_TRY(check_context());
  if (stream == nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  const std::lock_guard lock(mutex);
  stream = resolve(stream);
  stream->graph = new CUgraph_st;
  stream->capture_mode = mode;
  stream->capturer = std::this_thread::get_id();
  stream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  ++open_captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  SIM_TRY(check_context());
  if (!is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  const std::lock_guard lock(mutex);
  stream = resolve(stream);
  --open_captures;
  const bool sound =
      stream->capture.exchange(CU_STREAM_CAPTURE_STATUS_NONE) == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  *graph = sound ? stream->graph : nullptr;
  return sound ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long /*flags*/) {
  SIM_TRY(check_context());
  if (executable == nullptr || graph == nullptr) return CUDA_ERROR_INVALID_VALUE;
  SIM_TRY(take_for(__func__, kGraphBytes));
  *executable = new CUgraphExec_st{*graph};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  SIM_TRY(check_context());
  if (executable == nullptr) return CUDA_ERROR_INVALID_VALUE;
  // Each replay has its own copy, since work keeps state.
  return sim_enqueue(stream, [works = executable->works, done = size_t{0}]() mutable {
    while (done < works.size() && works[done]()) ++done;
    return done == works.size();
  });
}
