//===- Program.cpp - From a call's signature to its executable ------------===//

#include "lib/Runtime/Program.h"

#include "lib/Runtime/Fork.h"
#include "lib/Runtime/Model.h"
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

std::shared_ptr<Executable> ExecutableCache::find(StringRef signature) {
  std::lock_guard lock(mutex);
  return executables.lookup(signature);
}

void ExecutableCache::add(StringRef signature,
                          std::shared_ptr<Executable> executable) {
  // Plans are quick to make again from cached kernels.
  constexpr size_t kMaxNewcomers = 512, kMaxRegulars = 4096;
  // The set reserves the two largest numbers.
  auto getHash = [](StringRef key) { return StringMapImpl::hash(key) >> 1; };
  std::lock_guard lock(mutex);
  auto [entry, isNew] =
      executables.try_emplace(signature, std::move(executable));
  if (!isNew)
    return;
  bool isBack = dropped.erase(getHash(signature));
  std::list<StringRef> &queue = isBack ? regulars : newcomers;
  queue.push_back(entry->first());
  if (queue.size() <= (isBack ? kMaxRegulars : kMaxNewcomers))
    return;
  if (dropped.size() >= kMaxRegulars)
    dropped.clear();
  dropped.insert(getHash(queue.front()));
  executables.erase(queue.front());
  queue.pop_front();
}

Expected<const cuda::Device *>
Program::locate(Arguments arguments, void *stream, size_t further) const {
  if (arguments.size() - further != signs.size())
    return fail(BMM_INVALID_ARGUMENT,
                "the function takes {0} arguments, but got {1}", signs.size(),
                arguments.size() - further);
  for (auto [index, tensor] : enumerate(arguments))
    if (tensor.ndim < 0 || (tensor.ndim && !tensor.shape))
      return fail(BMM_INVALID_ARGUMENT, "argument {0} has no shape", index);
  Expected<DLDevice> device = getDevice(arguments);
  if (!device)
    return device.takeError();
  return cuda::Device::find(*device, stream);
}

Expected<std::shared_ptr<Executable>> Program::prepare(Arguments arguments,
                                                       void *stream) {
  return prepare(arguments, ties, 0, stream);
}

Expected<std::shared_ptr<Executable>>
Program::prepare(Arguments arguments, ArrayRef<int64_t> written, size_t further,
                 void *stream) {
  DelayForks delay;
  Expected<const cuda::Device *> gpu = locate(arguments, stream, further);
  if (!gpu)
    return gpu.takeError();
  Call call{arguments, *gpu, overlaps(arguments, written)};
  SmallVector<int64_t, 64> signature = {reinterpret_cast<intptr_t>(*gpu),
                                        call.overlaps};
  for (const DLTensor &tensor : arguments) {
    signature.append(
        {bit_cast<int32_t>(tensor.dtype), getAlignment(tensor), tensor.ndim});
    append_range(signature, getShape(tensor));
    append_range(signature, getStrides(tensor));
  }
  StringRef key(reinterpret_cast<char *>(signature.data()),
                signature.size_in_bytes());
  std::shared_ptr<Executable> executable = executables.find(key);
  if (executable) {
    count(BMM_MEMORY_HITS);
    return executable;
  }

  // Other calls go on meanwhile. Two threads may both plan, but the kernel
  // cache lets only one compile.
  if (Error error = checkSigns(arguments.drop_back(further), signs))
    return error;
  if (Error error = checkWritten(arguments, written))
    return error;
  if (Error error = bind(call).moveInto(executable))
    return error;
  executables.add(key, executable);
  return executable;
}

Error Program::run(Arguments arguments, const Caller &caller) {
  Expected<std::shared_ptr<Executable>> executable =
      prepare(arguments, caller.stream);
  if (!executable)
    return executable.takeError();
  return (*executable)->run(arguments, caller);
}

Error Program::runInto(Arguments arguments, Arguments results,
                       const Caller &caller) {
  if (results.size() != ties.size())
    return fail(BMM_INVALID_ARGUMENT,
                "the function has {0} results, but got {1} tensors for them",
                ties.size(), results.size());
  SmallVector<int64_t> written;
  for (auto [result, tie] : enumerate(ties)) {
    if (tie >= 0)
      return fail(
          BMM_INVALID_ARGUMENT,
          "result {0} is written over argument {1}, and so takes no tensor",
          result, tie);
    written.push_back(int64_t(arguments.size() + result));
  }
  SmallVector<DLTensor, 8> all(arguments);
  append_range(all, results);
  Expected<std::shared_ptr<Executable>> executable =
      prepare(all, written, results.size(), caller.stream);
  if (!executable)
    return executable.takeError();
  return (*executable)->run(all, caller);
}

static bool canRunOnHost(const Plan &plan) {
  return isCpuTarget(plan.target) &&
         all_of(plan.kernels, [](const std::shared_ptr<Kernel> &kernel) {
           return findMissingFeature(kernel->getBinary().features).empty();
         });
}

static std::vector<Sign> getSigns(const Plan &plan) {
  std::vector<Sign> signs;
  for (const ArgumentSpec &argument : plan.arguments)
    signs.push_back(argument.sign);
  return signs;
}

namespace {

class StoredProgram : public Program {
public:
  explicit StoredProgram(std::vector<Plan> stored)
      : Program(getSigns(stored[0]), getTies(stored[0])),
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
  Expected<std::unique_ptr<Executable>> bind(const Call &call) override {
    auto [arguments, gpu, overlapping] = call;
    if (overlapping)
      return fail(BMM_INVALID_ARGUMENT,
                  "an artifact cannot write a tensor that "
                  "overlaps another of the call");
    auto bindTo = [&](Plan plan) {
      if (arguments.size() > signs.size())
        passResults(plan);
      return Executable::bind(std::move(plan), arguments, gpu);
    };
    SmallVector<StringRef> targets;
    SmallVector<const Plan *> runnable;
    for (const Plan &plan : plans) {
      if (!is_contained(targets, plan.target))
        targets.push_back(plan.target);
      if (plan.arguments.size() == signs.size() && getTies(plan) == ties &&
          (gpu ? canRun(*gpu, plan.target) : canRunOnHost(plan)))
        runnable.push_back(&plan);
    }
    if (runnable.empty())
      return fail(BMM_INVALID_ARGUMENT,
                  "the arguments are on {0}, but the artifact has code for {1}",
                  gpu ? gpu->getArchitecture() : "cpu", join(targets, ", "));
    for (auto [plan, next] : zip(runnable, drop_begin(runnable))) {
      // A later GPU may have less shared memory than the target.
      if (gpu && getSharedBytes(*plan) > gpu->sharedBytes)
        continue;
      auto bound = bindTo(*plan);
      if (bound ||
          (!bound.errorIsA<ClusterTooLarge>() && next->target != plan->target))
        return bound;
      consumeError(bound.takeError());
    }
    return bindTo(*runnable.back());
  }

  std::vector<Plan> plans;
};

} // namespace

Expected<std::unique_ptr<Program>> Program::load(StringRef bytes) {
  Expected<Artifact> artifact = readArtifact(bytes);
  if (!artifact)
    return artifact.takeError();
  std::vector<WeightType> types = getWeightTypes(*artifact);
  return addWeights(std::make_unique<StoredProgram>(std::move(artifact->plans)),
                    artifact->model, types);
}
