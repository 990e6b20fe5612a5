//===- Model.cpp - A program that brings its weights ----------------------===//

#include "lib/Runtime/Model.h"

#include "lib/Runtime/Fork.h"
#include "lib/Runtime/HostLaunch.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/JSON.h"

#include <map>

using namespace bmmjit;
using namespace llvm;

constexpr size_t kAlign = 256;

namespace {
/// Memory of the host, or of a GPU.
class Block {
public:
  explicit Block(const cuda::Device *gpu) : gpu(gpu) {}
  Block(const Block &) = delete;
  Block &operator=(const Block &) = delete;
  ~Block() {
    if (!gpu) {
      std::free(data);
    } else if (data && gpu->isAlive()) {
      cuda::SetUpScope scope(*gpu);
      gpu->driver.memFree(data);
    }
  }

  /// It starts as a copy of `source`, if there is one.
  Error allocate(size_t bytes, const void *source = nullptr) {
    std::optional<cuda::SetUpScope> scope;
    if (gpu) {
      scope.emplace(*gpu);
      gpu->driver.memAlloc(&data, bytes + kAlign);
    } else if ((data = std::aligned_alloc(kAlign, bytes + kAlign))) {
      adviseHugePages(data, bytes);
    }
    if (!data)
      return fail(BMM_OUT_OF_MEMORY,
                  "cannot allocate {0} bytes for the weights", bytes);
    if (!gpu) {
      std::copy_n(static_cast<const char *>(source), source ? bytes : 0, get());
      return Error::success();
    }
    // A stream of its own lets this happen while another is being captured.
    constexpr unsigned kNonBlocking = 1;
    const cuda::Driver &driver = gpu->driver;
    cuda::Handle stream = nullptr, copied = nullptr;
    cuda::Result result = driver.streamCreate(&stream, kNonBlocking);
    result = result ? result : driver.eventCreate(&copied, 0);
    result = result ? result : driver.memcpyAsync(data, source, bytes, stream);
    result = result ? result : driver.eventRecord(copied, stream);
    result = result ? result : driver.eventSynchronize(copied);
    if (copied)
      driver.eventDestroy(copied);
    if (stream)
      driver.streamDestroy(stream);
    return driver.check(result, "copying the weights");
  }

  char *get() const { return static_cast<char *>(data); }

private:
  const cuda::Device *gpu;
  void *data = nullptr;
};

class ModelProgram : public Program {
public:
  ModelProgram(std::unique_ptr<Program> own, const Model &model,
               ArrayRef<WeightType> types)
      : Program(ArrayRef(own->signs).drop_back(types.size()),
                Ties(own->ties.begin(),
                     model.inputs.empty()
                         ? own->ties.end()
                         : own->ties.begin() + std::ssize(model.results))),
        code(std::move(own)), inputs(model.inputs) {
    for (const WeightType &type : types)
      weights.push_back({type});
    // What changes comes first, since the CPU copies only that.
    for (bool changes : {true, false}) {
      for (auto [index, weight] : enumerate(weights))
        if (is_contained(code->ties, int64_t(signs.size() + index)) == changes)
          weight.offset = std::exchange(
              bytes,
              alignTo(bytes + model.weights[index].bytes.size(), kAlign));
      stateBytes = changes ? bytes : stateBytes;
    }
    json::Array names;
    for (const Model::Input &input : inputs)
      names.push_back(json::fixUTF8(input.name));
    description = formatv(
        "{0}", json::Value(json::Object{
                   {"inputs", std::move(names)},
                   {"results", json::Array(map_range(model.results,
                                                     [](StringRef x) {
                                                       return json::fixUTF8(x);
                                                     }))},
                   {"notes", json::fixUTF8(model.notes)}}));
  }

  Error keep(const Model &model) {
    if (Error error = original.allocate(bytes))
      return error;
    for (auto [weight, stored] : zip(weights, model.weights))
      copy(stored.bytes, original.get() + weight.offset);
    return Error::success();
  }

  Expected<std::shared_ptr<Executable>> prepare(Arguments arguments,
                                                void *stream) override {
    Expected<std::vector<DLTensor>> all = complete(arguments, stream);
    return all ? code->prepare(*all, stream) : all.takeError();
  }
  Error run(Arguments arguments, const Caller &caller) override {
    Expected<std::vector<DLTensor>> all = complete(arguments, caller.stream);
    return all ? code->run(*all, caller) : all.takeError();
  }
  Error runInto(Arguments arguments, Arguments results,
                const Caller &caller) override {
    if (stateBytes)
      return fail(BMM_INVALID_ARGUMENT,
                  "a model with state takes no tensors for its results");
    Expected<std::vector<DLTensor>> all = complete(arguments, caller.stream);
    return all ? code->runInto(*all, results, caller) : all.takeError();
  }
  Expected<std::string> describe(Arguments arguments) override {
    Expected<std::vector<DLTensor>> all = complete(arguments, nullptr);
    return all ? code->describe(*all) : all.takeError();
  }
  std::string describeModel() const override {
    return inputs.empty() ? Program::describeModel() : description;
  }

private:
  Expected<std::unique_ptr<Executable>> bind(const Call &) override {
    llvm_unreachable("the code binds itself");
  }

  /// The inputs, and then the weights on their device.
  Expected<std::vector<DLTensor>> complete(Arguments arguments, void *stream) {
    DelayForks delay;
    Expected<const cuda::Device *> gpu = locate(arguments, stream);
    if (!gpu)
      return gpu.takeError();
    for (auto [input, tensor] : zip(inputs, arguments))
      for (auto [dim, size, least, most] :
           zip(seq(tensor.ndim), getShape(tensor), input.least, input.most))
        if (size < least || size > most)
          return fail(BMM_INVALID_ARGUMENT,
                      "dimension {0} of {1} is {2}, but the model was exported "
                      "for {3} {4}",
                      dim, input.name, size,
                      least == most  ? "just"
                      : size < least ? "at least"
                                     : "at most",
                      size < least ? least : most);

    std::lock_guard lock(mutex);
    auto [entry, isNew] = copies.try_emplace(*gpu, *gpu);
    if (Error error = isNew ? entry->second.allocate(*gpu ? bytes : stateBytes,
                                                     original.get())
                            : Error::success()) {
      copies.erase(entry);
      return error;
    }
    std::vector<DLTensor> all(arguments.begin(), arguments.end());
    for (Weight &weight : weights)
      all.push_back(
          {(*gpu || weight.offset < stateBytes ? entry->second : original)
                   .get() +
               weight.offset,
           *gpu ? DLDevice{kDLCUDA, (*gpu)->ordinal} : DLDevice{kDLCPU, 0},
           int32_t(weight.shape.size()), weight.dtype, weight.shape.data()});
    return all;
  }

  struct Weight : WeightType {
    size_t offset = 0;
  };

  std::unique_ptr<Program> code;
  std::vector<Model::Input> inputs;
  std::vector<Weight> weights;
  std::string description;
  size_t bytes = 0, stateBytes = 0;
  /// As they were loaded, and as each device has them.
  Block original{nullptr};
  std::map<const cuda::Device *, Block> copies;
  std::mutex mutex;
};
} // namespace

std::vector<WeightType> bmmjit::getWeightTypes(const Artifact &artifact) {
  const Plan &plan = artifact.plans[0];
  std::vector<WeightType> types;
  for (const ArgumentSpec &spec :
       ArrayRef(plan.arguments).take_back(artifact.model.weights.size()))
    types.push_back({spec.dtype, map_to_vector(spec.sizes, [&](Expr size) {
                       return plan.nodes[size].a;
                     })});
  return types;
}

Expected<std::unique_ptr<Program>>
bmmjit::addWeights(std::unique_ptr<Program> code, const Model &model,
                   ArrayRef<WeightType> types) {
  if (model.inputs.empty() && model.weights.empty())
    return code;
  auto program = std::make_unique<ModelProgram>(std::move(code), model, types);
  if (Error error = program->keep(model))
    return error;
  return program;
}
