//===- Program.cpp - From a call's signature to its executable ------------===//

#include "lib/Runtime/Program.h"

#include "lib/Runtime/Artifact.h"
#include "lib/Runtime/Fork.h"
#include "llvm/ADT/StringExtras.h"

using namespace bmmjit;
using namespace llvm;

/// 90 for "sm_90a"; 0 for what is no GPU target.
static int getCapability(StringRef target) {
  int capability = 0;
  if (!target.consume_front("sm_") || target.consumeInteger(10, capability))
    return 0;
  return capability;
}

bool bmmjit::canRun(const cuda::Device &device, StringRef target) {
  int capability = getCapability(target);
  if (!capability)
    return false;
  // Code for sm_90 counts on Hopper's shared memory, which later cards may
  // lack.
  return capability == 90 ? device.capability == 90
                          : capability <= device.capability;
}

Expected<DLDevice> Program::locate(Arguments arguments) const {
  if (arguments.size() != numArguments)
    return fail(BMM_INVALID_ARGUMENT,
                "the function takes {0} arguments, but got {1}", numArguments,
                arguments.size());
  for (auto [index, tensor] : enumerate(arguments))
    if (tensor.ndim < 0 || (tensor.ndim && !tensor.shape))
      return fail(BMM_INVALID_ARGUMENT, "argument {0} has no shape", index);
  return getDevice(arguments);
}

Expected<std::shared_ptr<Executable>> Program::prepare(Arguments arguments) {
  DelayForks delay;
  Expected<DLDevice> device = locate(arguments);
  if (!device)
    return device.takeError();
  SmallVector<int64_t, 64> signature = {device->device_type, device->device_id};
  for (const DLTensor &tensor : arguments) {
    signature.append(
        {bit_cast<int32_t>(tensor.dtype), getAlignment(tensor), tensor.ndim});
    append_range(signature, getShape(tensor));
    append_range(signature, getStrides(tensor));
  }
  StringRef key(reinterpret_cast<char *>(signature.data()),
                signature.size_in_bytes());
  {
    std::lock_guard lock(mutex);
    if (auto known = executables.find(key); known != executables.end()) {
      count(BMM_MEMORY_HITS);
      return known->second;
    }
  }

  // Other calls go on meanwhile. Two threads may both plan, but the kernel
  // cache lets only one compile.
  Expected<const cuda::Device *> gpu = cuda::Device::find(*device);
  if (!gpu)
    return gpu.takeError();
  Expected<Plan> plan = getPlan(arguments, *gpu);
  if (!plan)
    return plan.takeError();
  std::shared_ptr<Executable> executable;
  if (Error error = Executable::bind(std::move(*plan), arguments, *gpu)
                        .moveInto(executable))
    return error;
  // Plans are quick to make again from cached kernels.
  constexpr size_t kMaxExecutables = 4096;
  std::lock_guard lock(mutex);
  if (executables.size() >= kMaxExecutables)
    executables.clear();
  return executables[key] = executable;
}

Error Program::run(Arguments arguments, const Caller &caller) {
  Expected<std::shared_ptr<Executable>> executable = prepare(arguments);
  if (!executable)
    return executable.takeError();
  return (*executable)->run(arguments, caller);
}

static bool canRunOnHost(const Plan &plan) {
  return isCpuTarget(plan.target) &&
         all_of(plan.kernels, [](const std::shared_ptr<Kernel> &kernel) {
           return findMissingFeature(kernel->getBinary().features).empty();
         });
}

namespace {

class StoredProgram : public Program {
public:
  explicit StoredProgram(std::vector<Plan> stored)
      : Program(stored[0].arguments.size(), stored[0].results.size()),
        plans(std::move(stored)) {
    // "sm_90a" follows "sm_90" in the alphabet, as it does in features.
    auto age = [](const Plan &plan) {
      return std::pair(getCapability(plan.target), StringRef(plan.target));
    };
    stable_sort(plans,
                [&](const Plan &a, const Plan &b) { return age(a) > age(b); });
  }

  Expected<std::string> describe(Arguments) override {
    return fail(BMM_INVALID_PROGRAM, "an artifact keeps no schedules");
  }

private:
  /// The plan for the newest target that suits the device.
  Expected<Plan> getPlan(Arguments, const cuda::Device *gpu) override {
    SmallVector<StringRef> targets;
    const Plan *chosen = nullptr;
    for (const Plan &plan : plans) {
      targets.push_back(plan.target);
      if (plan.arguments.size() != numArguments ||
          plan.results.size() != numResults ||
          !(gpu ? canRun(*gpu, plan.target) : canRunOnHost(plan)))
        continue;
      chosen = &plan;
      // A later GPU may have less shared memory than the target.
      if (!gpu || getSharedBytes(plan) <= gpu->sharedBytes)
        break;
    }
    if (chosen)
      return *chosen;
    return fail(BMM_INVALID_ARGUMENT,
                "the arguments are on {0}, but the artifact has code for {1}",
                gpu ? gpu->getArchitecture() : "cpu", join(targets, ", "));
  }

  std::vector<Plan> plans;
};

} // namespace

Expected<std::unique_ptr<Program>> Program::load(StringRef artifact) {
  Expected<std::vector<Plan>> plans = readArtifact(artifact);
  if (!plans)
    return plans.takeError();
  return std::make_unique<StoredProgram>(std::move(*plans));
}
