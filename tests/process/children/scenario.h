// Small programs for the process tests, all in one binary: `scenarios NAME ARGUMENT...`.
#pragma once

#include <cuda_runtime_api.h>
#include <cufftXt.h>

#include <string>
#include <thread>
#include <vector>

#include "sim/libraries.h"

using Arguments = std::vector<std::string>;
using sim::kMiB;

bool add_scenario(const char* name, void (*run)(const Arguments&));
[[noreturn]] void expectation_failed(const char* text, const char* file, int line);

#define SCENARIO(name)                                        \
  static void name(const Arguments&);                         \
  static const bool name##_added = add_scenario(#name, name); \
  static void name([[maybe_unused]] const Arguments& arguments)

#define EXPECT(condition) \
  ((condition) ? void() : expectation_failed(#condition, __FILE__, __LINE__))

/// Writes a line at once. It is safe in a signal handler.
void say(const char* text);
void say(const char* label, uint64_t number);
void sleep_ms(int milliseconds);
[[noreturn]] void sleep_for_ever();
/// Runs `work(index)` on each of `count` threads, and joins them.
void on_threads(int count, const std::function<void(int)>& work);

void* allocate(size_t bytes);
cufftHandle make_plan(int size = 512);
void execute(cufftHandle plan);
void* make_blas();
void multiply(void* blas, int size = 64);
/// From a stack of that depth, so that new stacks keep being unwound.
void multiply_at_depth(void* blas, int depth, int size);
/// An allocation, a plan and an execution.
void use_gpu();
/// Writes to a page that forbids it, after printing its address.
void fault();
