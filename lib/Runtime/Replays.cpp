//===- Replays.cpp - Launches that come back, as CUDA graphs --------------===//

#include "lib/Runtime/Replays.h"

using namespace bmmjit;
using namespace llvm;

constexpr size_t kLeastLaunches = 12, kMostEntries = 8;

bool Replays::pays(const cuda::Device &gpu, size_t launches) {
  return launches >= kLeastLaunches && gpu.driver.graphAddEdges &&
         !gpu.isPartition();
}

Replays::~Replays() {
  for (const Entry &entry : entries)
    destroy(entry);
}

void Replays::destroy(const Entry &entry) const {
  if (!entry.graph || !gpu.isAlive())
    return;
  cuda::SetUpScope scope(gpu);
  gpu.driver.graphExecDestroy(entry.graph);
}

Replays::Entry &Replays::find(ArrayRef<char *> addresses, cuda::Handle stream) {
  auto entry = find_if(entries, [&](const Entry &known) {
    return known.stream == stream && addresses.equals(known.addresses);
  });
  if (entry != entries.end()) {
    entries.splice(entries.begin(), entries, entry);
    return *entry;
  }
  if (entries.size() == kMostEntries) {
    patience *= entries.back().graph ? 2 : 1;
    destroy(entries.back());
    entries.pop_back();
  }
  return entries.emplace_front(Entry{addresses.vec(), stream});
}

cuda::Handle Replays::build(function_ref<Error(Submit)> launchAll) const {
  const cuda::Driver &driver = gpu.driver;
  cuda::SetUpScope scope(gpu);
  cuda::Handle graph = nullptr, last = nullptr, executable = nullptr;
  if (driver.graphCreate(&graph, 0))
    return nullptr;
  auto add = [&](const cuda::LaunchConfig &config, cuda::Handle function,
                 void **parameters) {
    cuda::KernelNode kernel{function,
                            {config.grid[0], 1, 1},
                            {config.block[0], 1, 1},
                            config.sharedBytes,
                            parameters};
    // The one attribute lets a kernel start early, as such an edge does.
    auto early = uint8_t(config.numAttributes);
    cuda::Edge edge{.fromPort = early, .type = early};
    cuda::Handle before = last;
    cuda::Result result =
        driver.graphAddKernel(&last, graph, nullptr, 0, &kernel);
    return result || !before
               ? result
               : driver.graphAddEdges(graph, &before, &last, &edge, 1);
  };
  bool failed = errorToBool(launchAll(add)) ||
                driver.graphInstantiate(&executable, graph, 0);
  driver.graphDestroy(graph);
  return failed ? nullptr : executable;
}

Expected<bool> Replays::run(ArrayRef<char *> addresses, cuda::Handle stream,
                            function_ref<Error(Submit)> launchAll) {
  // That handle names another stream in each thread.
  constexpr uintptr_t kPerThreadStream = 2;
  int capturing = 0;
  if (reinterpret_cast<uintptr_t>(stream) == kPerThreadStream ||
      gpu.driver.isCapturing(stream, &capturing) || capturing)
    return false;
  std::lock_guard lock(mutex);
  Entry &entry = find(addresses, stream);
  if (!entry.graph && ++entry.calls >= patience &&
      !(entry.graph = build(launchAll)))
    patience *= 2;
  if (!entry.graph)
    return false;
  if (Error error =
          gpu.driver.check(gpu.driver.graphLaunch(entry.graph, stream),
                           "launching a graph of kernels"))
    return error;
  return true;
}
