//===- Testbed.cpp - Timing executables on scratch buffers ----------------===//

#include "lib/Compiler/Testbed.h"

#include "llvm/ADT/ScopeExit.h"

#include <random>

using namespace bmmjit;
using namespace llvm;

Testbed::~Testbed() {
  const cuda::Driver &driver = device.driver;
  for (void *memory : make_second_range(outputs))
    driver.memFree(memory);
  driver.memFree(inputs);
  for (cuda::Handle event : {start, end})
    if (event)
      driver.eventDestroy(event);
  if (stream)
    driver.streamDestroy(stream);
}

Error Testbed::allocate(ArrayRef<Tensor> tensors) {
  constexpr int64_t kAlign = 256, kMaxSets = 32;
  std::vector<DLTensor> set;
  int64_t bytes = 0;
  for (const Tensor &tensor : tensors) {
    int64_t width = tensor.dtype.bits / 8, below = 0, above = width;
    for (auto [size, stride] : zip(tensor.shape, tensor.strides))
      (stride < 0 ? below : above) += (size - 1) * std::abs(stride) * width;
    int64_t first = int64_t(alignTo(bytes + below, kAlign)) + tensor.align % 16;
    set.push_back({nullptr,
                   {kDLCUDA, device.ordinal},
                   int32_t(tensor.shape.size()),
                   tensor.dtype,
                   const_cast<int64_t *>(tensor.shape.data()),
                   const_cast<int64_t *>(tensor.strides.data()),
                   uint64_t(first)});
    bytes = int64_t(alignTo(first + above, kAlign));
  }
  int64_t count = std::clamp<int64_t>(
      divideCeilSigned(3 * int64_t(device.l2Bytes), bytes), 1, kMaxSets);

  constexpr unsigned kNonBlocking = 1;
  const cuda::Driver &driver = device.driver;
  cuda::Result result = driver.streamCreate(&stream, kNonBlocking);
  for (cuda::Handle *event : {&start, &end})
    result = result ? result : driver.eventCreate(event, 0);
  if (Error error = driver.check(
          result ? result : driver.memAlloc(&inputs, count * bytes),
          "allocating scratch buffers"))
    return error;
  for (int64_t index = 0; index < count; ++index)
    for (DLTensor &tensor : sets.emplace_back(set))
      tensor.data = static_cast<char *>(inputs) + index * bytes;
  return fill(static_cast<char *>(inputs), count * bytes);
}

/// Zeros would draw less power than real data, and run faster. These words make
/// finite values of moderate size in every float type.
Error Testbed::fill(char *memory, int64_t bytes) {
  std::minstd_rand random; // NOLINT: any sequence serves
  std::vector<uint16_t> words(1 << 15);
  for (uint16_t &word : words)
    word = 0x3800 | (random() & 0x87ff);
  const cuda::Driver &driver = device.driver;
  int64_t done = std::min<int64_t>(bytes, 2 * std::ssize(words));
  cuda::Result result = driver.memcpyAsync(memory, words.data(), done, stream);
  for (; done < bytes && !result; done *= 2)
    result = driver.memcpyAsync(memory + done, memory,
                                std::min(done, bytes - done), stream);
  return driver.check(result, "filling scratch buffers");
}

Error Testbed::run(const Executable &executable, int64_t calls) {
  auto provide = [](void *context, int32_t index, DLDevice, DLDataType dtype,
                    int32_t ndim, const int64_t *shape) {
    auto *self = static_cast<Testbed *>(context);
    uint64_t bytes = product_of(ArrayRef(shape, ndim)) * (dtype.bits / 8);
    // Workspaces of like sizes share memory.
    bytes = index == BMM_WORKSPACE ? PowerOf2Ceil(bytes) : bytes;
    void *&memory = self->outputs[{index, bytes}];
    if (!memory)
      self->device.driver.memAlloc(&memory, bytes);
    return memory;
  };
  for (int64_t call = 0; call < calls; ++call)
    if (Error error =
            executable.run(sets[call % sets.size()],
                           {stream, provide, this, /*counted=*/false}))
      return error;
  return Error::success();
}

Expected<double> Testbed::measure(function_ref<Error()> work) {
  const cuda::Driver &driver = device.driver;
  driver.eventRecord(start, stream);
  if (Error error = work())
    return error;
  driver.eventRecord(end, stream);
  float milliseconds = 0;
  cuda::Result result = driver.eventSynchronize(end);
  if (Error error = driver.check(
          result ? result : driver.eventElapsed(&milliseconds, start, end),
          "timing"))
    return error;
  return milliseconds * 1e3;
}

Expected<double> Testbed::time(const Executable &executable) {
  constexpr double kRoundMicroseconds = 2000, kLongMicroseconds = 20'000;
  auto once = [&] { return run(executable, 1); };
  // The first run allocates.
  if (Error error = measure(once).takeError())
    return error;
  Expected<double> single = measure(once);
  if (!single || *single > kLongMicroseconds)
    return single;

  const cuda::Driver &driver = device.driver;
  int64_t calls =
      std::ssize(sets) *
      std::clamp<int64_t>(
          int64_t(kRoundMicroseconds / *single) / std::ssize(sets), 1, 4);
  cuda::Handle graph = nullptr, instance = nullptr;
  if (Error error = driver.check(
          driver.beginCapture(stream, cuda::kRelaxedCapture), "capturing"))
    return error;
  Error captured = run(executable, calls);
  cuda::Result result = driver.endCapture(stream, &graph);
  result = result ? result : driver.graphInstantiate(&instance, graph, 0);
  scope_exit cleanUp([&] {
    if (instance)
      driver.graphExecDestroy(instance);
    if (graph)
      driver.graphDestroy(graph);
  });
  if (Error error =
          joinErrors(std::move(captured), driver.check(result, "capturing")))
    return error;

  double best = *single;
  for (int round = 0; round < 4; ++round) {
    Expected<double> total = measure([&] {
      return driver.check(driver.graphLaunch(instance, stream), "timing");
    });
    if (!total)
      return total;
    best = std::min(best, *total / double(calls));
  }
  return best;
}
