// A call fails in one process: what is printed at once, and which cause the report names.
#include "process/harness/harness.h"

TEST_CASE("a starved library is reported at once, and explained afterwards") {
  const auto [work, name, status, inner] =
      GENERATE(table<std::string, std::string, std::string, std::string>({
          {"gpu.fft(512)", "cufftXtMakePlanMany", "CUFFT_INTERNAL_ERROR", "cuMemAlloc"},
          {"gpu.convolve()", "cudnnCreate", "CUDNN_STATUS_INTERNAL_ERROR", "cuStreamCreate"},
          {"call('cudnnRNNForward', cudnn, *[None] * 19)", "cudnnRNNForward",
           "CUDNN_STATUS_INTERNAL_ERROR", "cuKernelGetFunction"},
          {"gpu.matmul()", "cublasCreate", "CUBLAS_STATUS_ALLOC_FAILED", "cuMemAlloc"},
          {"gpu.svd()", "cusolverDnCreate", "CUSOLVER_STATUS_INTERNAL_ERROR", "cuMemAlloc"},
          {"world.all_reduce()", "ncclAllReduce", "ncclUnhandledCudaError", "cuKernelGetFunction"},
      }));
  Job job;
  const Outcome outcome = job.only_record().run(
      job.python("cudnn, world = gpu.create('cudnnCreate'), gpu.Communicator('alone', 0, 1)\n"
                 "live = gpu.fill_card()\n" +
                 work + "  # here"));
  CHECK(outcome.ending == "exit 1");
  const std::string message = outcome.err.substr(0, outcome.err.find("Traceback"));
  const Report report = job.report();
  for (const std::string& part : {name, status, job.line_of("# here"), std::string("free")}) {
    CHECK_CONTAINS(message, part);
    CHECK_CONTAINS(report.text, part);
  }
  CHECK_CONTAINS(message, "dump: " + job.dump_folder.string());
  CHECK(count_of(message, "\n") == count_of(message, "cuguard: "));
  CHECK(report.cause == "library-out-of-memory");
  CHECK_CONTAINS(report.text, inner);
  CHECK_CONTAINS(report.remedy, "CUGUARD_RESERVE");
  CHECK_CONTAINS(job.dump().failures().back().texts.at(1), "CUDA_ERROR_OUT_OF_MEMORY");
}

TEST_CASE("a later FFT plan that starves with no driver call failing is explained") {
  Job job;
  job.only_record().run(job.python(R"(
      gpu.fft(512)
      live = gpu.fill_card()
      for batch in range(2, 1400):
          gpu.fft(512, batch)
  )"));
  CHECK(job.dump().failures().at(0).call.inner_function == 0);
  CHECK(job.report().cause == "library-out-of-memory");
}

TEST_CASE("a failure that repeats without end prints a few times") {
  Job job;
  const Outcome outcome = job.run(job.python(R"(
      run = function("cufftXtExec")
      gpu.fft(512)
      for _ in range(100000):
          run(-1, None, None, 1)
  )"));
  CHECK(outcome.ending == "exit 0");
  CHECK(count_of(outcome.err, "CUFFT_INVALID_PLAN") >= 1);
  CHECK(count_of(outcome.err, "\n") <= 40);
  CHECK(job.dump().header.failures == 100'000);
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("routine results print nothing") {
  Job job;
  CHECK_QUIET_SUCCESS(job.run(job.python(R"(
      assert function("cudnnBackendExecute")(gpu.handle("cudnnCreate"), None, None) == 3000
      assert function("cublasGemmEx")(gpu.handle("cublasCreate_v2"), *[0] * 17, -2) == 15
      call("sim_occupy", None, c_size_t(5000))
      assert function("cudaStreamQuery")(None) == gpu.NOT_READY
  )")));
  CHECK(job.dump().header.failures == 0);
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("an allocation that does not fit is the application's own out-of-memory") {
  Job job;
  const Outcome outcome =
      job.run(job.python("live = gpu.Tensor(4 * GIB)\ngpu.Tensor(9 * GIB)  # here"));
  CHECK_LACKS(outcome.err, "cuguard: ");
  const Report report = job.report();
  CHECK(report.cause == "application-out-of-memory");
  CHECK_CONTAINS(report.text, job.line_of("# here"));
}

TEST_CASE("an out-of-memory error that the job survived is not blamed for its death") {
  const auto [death, cause] = GENERATE(
      table<std::string, std::string>({{"raise KeyError('label')", "application-error"},
                                       {"ctypes.string_at(8)", "native-crash"},
                                       {"os.kill(os.getpid(), signal.SIGKILL)", "killed"}}));
  Job job;
  job.only_record().run(job.python(R"(
live = gpu.take_everything()
assert function("cublasCreate_v2")(byref(c_void_p())) == 3
del live
gpu.allocator.empty_cache()
for step in range(20):
    gpu.Tensor(MIB + step)
    gpu.matmul()
)" + death));
  CHECK(job.report().cause == cause);
}

TEST_CASE("a death after the driver ran out of memory outside any library is explained") {
  const std::string death =
      GENERATE("raise RuntimeError('CUDA error: out of memory')", "os.abort()");
  Job job;
  job.only_record().run(job.python(
      "live = gpu.fill_card()\nassert function('cudaStreamCreate')(byref(c_void_p())) == 2\n" +
      death));
  const Report report = job.report();
  CHECK(report.cause == "library-out-of-memory");
  CHECK_CONTAINS(report.text, "cuStreamCreate");
}

TEST_CASE("a size below zero is a bad argument, though memory is ample") {
  Job job;
  job.run(job.python("gpu.matmul(-1)"));
  const Report report = job.report();
  CHECK(report.cause == "bad-argument");
  CHECK_CONTAINS(report.text, "CUBLAS_STATUS_INVALID_VALUE");
}

TEST_CASE("NVIDIA's own cuFFT without a driver is driver-unusable, with the Python line") {
  SKIP_UNLESS(!std::filesystem::exists("/dev/nvidiactl"), "this machine has a driver");
  Job job;
  job.set("LD_LIBRARY_PATH", CUGUARD_CUDA_HOME "/lib64");
  const Outcome outcome = job.run(job.python(R"(
      import glob
      cufft = ctypes.CDLL(min(glob.glob(os.environ["LD_LIBRARY_PATH"] + "/libcufft.so*")))
      status = cufft.cufftPlan1d(byref(c_int()), 512, 0x29, 1)  # here
      sys.exit(f"status {status}")
  )"));
  CHECK_CONTAINS(outcome.err, "cufftPlan1d");
  const Report report = job.report();
  CHECK(report.cause == "driver-unusable");
  CHECK_CONTAINS(report.text, job.line_of("# here"));
}

TEST_CASE("no device, or a driver too old for the library, is driver-unusable") {
  const auto [name, value] = GENERATE(table<std::string, std::string>(
      {{"SIM_DEVICES", "0"}, {"CUDA_VISIBLE_DEVICES", ""}, {"SIM_DRIVER_VERSION", "11040"}}));
  const std::string work = GENERATE("gpu.fft(512)", "gpu.Tensor(MIB)");
  INFO(name << " " << work);
  Job job;
  CHECK(job.set(name, value).run(job.python(work)).ending == "exit 1");
  CHECK(job.report().cause == "driver-unusable");
}

TEST_CASE("a program that looks for a GPU, finds none and goes on is healthy") {
  Job job;
  job.set("SIM_DEVICES", "0");
  CHECK_QUIET_SUCCESS(
      job.run(job.python("assert function('cudaGetDeviceCount')(byref(c_int())) == 100")));
  CHECK(job.report().cause == "healthy");
}

TEST_CASE("a cuFFT older than the GPU is library-too-old") {
  Job job;
  job.run(job.python("gpu.SONAMES['cufft'] = 'libcufft.so.10'\ngpu.fft(512)"));
  CHECK(job.report().cause == "library-too-old");
}

TEST_CASE("parts of cuDNN from two installs are library-mix") {
  Job job;
  job.prefer_libraries("other-cudnn").run(job.python("gpu.convolve()"));
  const Report report = job.report();
  CHECK(report.cause == "library-mix");
  CHECK_CONTAINS(report.text, "other-cudnn/libcudnn_graph.so.9");
  CHECK_CONTAINS(report.text, "sim/libcudnn.so.9");
}

TEST_CASE("a failure after a kernel's fault is device-fault, with its kernel") {
  const std::string work =
      GENERATE("gpu.fft(512)", "gpu.matmul()", "call('cudaDeviceSynchronize')");
  Job job;
  job.run(job.python(R"(
live = gpu.Tensor(MIB)
gpu.launch("_ZN2at6native11indexSelectIfEEvPT_")  # launched
function("sim_fault")(710)
)" + work));
  const Report report = job.report();
  CHECK(report.cause == "device-fault");
  CHECK_CONTAINS(report.text, "at::native::indexSelect");
  CHECK_CONTAINS(report.text, job.line_of("# launched"));
  CHECK_CONTAINS(report.remedy, "assertion");
}

TEST_CASE("cuDNN's own error text is kept, and the job can still read it") {
  Job job;
  const Outcome outcome = job.run(job.python(R"(
      gpu.convolve()
      assert function("cudnnBackendExecute")(None, c_void_p(1), None) == 2000
      text = ctypes.create_string_buffer(64)
      function("cudnnGetLastErrorString")(text, c_size_t(64))
      print(text.value.decode())
      sys.exit(1)
  )"));
  CHECK(job.dump().notes<FailureNote>(NoteKind::Failure).at(0).texts.at(0) == "the handle is null");
  CHECK(outcome.out == "the handle is null\n");
}

TEST_CASE("CUDA in a child that was forked after cuInit is cuda-after-fork") {
  Job job;
  job.run(job.python(R"(
      call("cuInit", 0)  # initialised
      if os.fork() == 0:
          gpu.Tensor(MIB)
      sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
  )"));
  const Report report = job.report();
  CHECK(report.cause == "cuda-after-fork");
  CHECK_CONTAINS(report.text, job.line_of("# initialised"));
  CHECK_CONTAINS(report.remedy, "spawn");
}

TEST_CASE("the demo fails, explains and survives, and says which device it used") {
  SKIP_UNLESS(!is_sanitized(), "the demo preloads no sanitizer");
  Job job;
  job.unset("LD_LIBRARY_PATH").set("CUDA_VISIBLE_DEVICES", "");
  const Outcome outcome =
      job.run_without_shim({CUGUARD_SOURCE_DIR "/tests/demo/demo.sh", CUGUARD_BUILD_DIR});
  CHECK(outcome.ending == "exit 0");
  for (const char* part : {"CUFFT_INTERNAL_ERROR", "[library-out-of-memory]",
                           "spectrogram.cpp:", "finished 8 clips"}) {
    CHECK_CONTAINS(outcome.out, part);
  }
  CHECK_CONTAINS(outcome.out, "SIMULATED");
}
