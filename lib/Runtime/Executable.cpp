//===- Executable.cpp - A plan, bound to one kind of call -----------------===//

#include "lib/Runtime/Executable.h"

#include "lib/Runtime/HostLaunch.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <map>

using namespace bmmjit;
using namespace llvm;

char ClusterTooLarge::ID;

//===----------------------------------------------------------------------===//
// Binding
//===----------------------------------------------------------------------===//

Expected<std::unique_ptr<Executable>>
Executable::bind(Plan plan, Arguments arguments, const cuda::Device *gpu) {
  std::unique_ptr<Executable> bound(new Executable(std::move(plan), gpu));
  for (ArrayRef<LaunchSpec> rest = bound->plan.launches; !rest.empty();
       rest = rest.drop_front(bound->grids.back().size()))
    bound->grids.push_back(
        rest.take_front(std::max<int64_t>(rest.front().convoy, 1)));
  if (Error error = bound->evaluate(arguments))
    return error;
  if (Error error = bound->checkArguments(arguments))
    return error;
  if (Error error = bound->checkBuffers())
    return error;
  if (Error error = bound->checkLaunches())
    return error;
  if (Error error = bound->loadKernels())
    return error;
  if (Error error = bound->checkClusters())
    return error;
  bound->layOutWorkspace();
  if (gpu && bound->libraryCalls.empty() &&
      Replays::pays(*gpu, bound->grids.size()))
    bound->replays = std::make_unique<Replays>(*gpu);
  return bound;
}

static std::optional<int64_t> combine(int64_t kind, int64_t a, int64_t b) {
  if (kind == Node::Add)
    return checkedAdd(a, b);
  if (kind == Node::Mul)
    return checkedMul(a, b);
  if (b <= 0)
    return std::nullopt;
  return kind == Node::FloorDiv  ? divideFloorSigned(a, b)
         : kind == Node::CeilDiv ? divideCeilSigned(a, b)
                                 : mod(a, b);
}

Error Executable::evaluate(Arguments arguments) {
  for (auto [index, spec] : enumerate(plan.arguments)) {
    auto shape = map_to_vector(spec.sizes, [&](Expr size) {
      return plan.nodes[size].kind == Node::Constant ? plan.nodes[size].a : -1;
    });
    if (Error error = checkArgument(arguments, index, spec.dtype, shape))
      return error;
  }
  for (auto [kind, a, b] : plan.nodes) {
    std::optional<int64_t> value = kind == Node::Constant ? a
                                   : kind == Node::Size
                                       ? arguments[a].shape[b]
                                       : combine(kind, values[a], values[b]);
    if (kind == Node::Size && value == 0)
      return fail(BMM_INVALID_ARGUMENT,
                  "dimension {0} of argument {1} is 0; an artifact's dynamic "
                  "sizes must be positive",
                  b, a);
    if (!value)
      return fail(BMM_INVALID_ARGUMENT, "the sizes of the arguments overflow");
    values.push_back(*value);
  }
  return Error::success();
}

Error Executable::checkArguments(Arguments arguments) const {
  for (const Guard &guard : plan.guards)
    if (guard.atMost && values[guard.lhs] > values[guard.rhs])
      return fail(BMM_INVALID_ARGUMENT,
                  "{0} is empty or out of bounds: {1} is more than {2}",
                  guard.origin, values[guard.lhs], values[guard.rhs]);
    else if (!guard.atMost && values[guard.lhs] != values[guard.rhs])
      return fail(BMM_INVALID_ARGUMENT,
                  "{0} needs equal sizes, but has {1} and {2}", guard.origin,
                  values[guard.lhs], values[guard.rhs]);
  for (auto [index, spec, tensor] : enumerate(plan.arguments, arguments)) {
    if (isEmpty(tensor))
      continue;
    for (auto [dim, stride] : enumerate(getStrides(tensor)))
      if (tensor.shape[dim] != 1 && stride != values[spec.strides[dim]])
        return fail(BMM_INVALID_ARGUMENT,
                    "dimension {0} of argument {1} has the stride {2}, but the "
                    "code was compiled for {3}",
                    dim, index, stride, values[spec.strides[dim]]);
    if (getAlignment(tensor) < spec.align)
      return fail(BMM_INVALID_ARGUMENT,
                  "argument {0} is aligned to {1} bytes, but the code was "
                  "compiled for {2}",
                  index, getAlignment(tensor), spec.align);
  }
  return Error::success();
}

Error Executable::checkBuffers() const {
  for (auto [index, result] : enumerate(plan.results))
    if (any_of(getValues(result.sizes), [](int64_t size) { return size < 0; }))
      return fail(BMM_INVALID_ARGUMENT, "a size of result {0} is negative",
                  index);
  // A negative count is a huge one here.
  uint64_t bytes = 0;
  for (uint64_t size : getValues(plan.bufferBytes))
    bytes = SaturatingAdd(bytes, size);
  if (!isUInt<60>(bytes))
    return fail(BMM_INVALID_ARGUMENT, "the sizes of the arguments overflow");
  return Error::success();
}

int64_t bmmjit::getSharedBytes(const Plan &plan) {
  int64_t most = 0;
  for (const LaunchSpec &launch : plan.launches)
    most = std::max(most, launch.sharedBytes);
  return most;
}

uint64_t Executable::countBlocks(Grid grid) const {
  uint64_t blocks = 0;
  for (const LaunchSpec &launch : grid)
    blocks = SaturatingAdd<uint64_t>(blocks, values[launch.blocks]);
  return blocks;
}

Error Executable::checkLaunches() const {
  if (!gpu)
    return Error::success();
  if (getSharedBytes(plan) > gpu->sharedBytes)
    return fail(
        BMM_INVALID_ARGUMENT,
        "the code for {0} needs {1} bytes of shared memory, but {2} has {3}",
        plan.target, getSharedBytes(plan), gpu->name, gpu->sharedBytes);
  for (Grid grid : grids) {
    if (!isUInt<31>(countBlocks(grid)))
      return fail(BMM_INVALID_ARGUMENT, "a kernel would need {0} blocks",
                  countBlocks(grid));
    // A tensor map's coordinates are signed 32-bit numbers.
    for (const TensorMapSpec &map : grid.front().tensorMaps)
      for (int64_t size : getValues(map.sizes))
        if (!isUInt<31>(size))
          return fail(BMM_INVALID_ARGUMENT,
                      "a size of {0} is too large for a tensor map", size);
  }
  return Error::success();
}

Error Executable::loadKernels() {
  for (const std::shared_ptr<Kernel> &kernel : plan.kernels) {
    Kernel::HostFunction host = nullptr;
    void *function = nullptr;
    if (Error error = gpu ? kernel->load(*gpu).moveInto(function)
                          : kernel->loadOnHost().moveInto(host))
      return error;
    functions.push_back(gpu ? function : reinterpret_cast<void *>(host));
  }
  for (const LaunchSpec &launch : plan.launches)
    if (launch.cublas)
      if (Error error = CublasCall::create(*launch.cublas,
                                           getValues(launch.scalars), *gpu)
                            .moveInto(libraryCalls[&launch]))
        return error;
  return Error::success();
}

/// The blocks of a cluster are the only ones that must all run at once. Under
/// stream_k a block waits only for one that was started before it.
Error Executable::checkClusters() const {
  if (!gpu || !gpu->isPartition())
    return Error::success();
  constexpr int kRequiredClusterWidth = 11;
  const cuda::Driver &driver = gpu->driver;
  cuda::SetUpScope scope(*gpu);
  for (const LaunchSpec &launch : plan.launches) {
    int blocks = 0, clusters = 0;
    if (!launch.cublas)
      driver.funcGetAttribute(&blocks, kRequiredClusterWidth,
                              functions[launch.kernel]);
    if (blocks <= 1)
      continue;
    cuda::LaunchConfig config{{unsigned(blocks), 1, 1},
                              {unsigned(launch.threads), 1, 1},
                              unsigned(launch.sharedBytes)};
    if (driver.countClusters(&clusters, functions[launch.kernel], &config) ||
        !clusters)
      return make_error<ClusterTooLarge>(
          BMM_INVALID_ARGUMENT,
          formatv("the code for {0} has clusters of {1} blocks, which this "
                  "context's {2} multiprocessors cannot hold",
                  plan.target, blocks, gpu->ownCores));
  }
  return Error::success();
}

/// Gives each temporary the lowest place that is free while it lives.
void Executable::layOutWorkspace() {
  constexpr int64_t kAlign = 256, kUnplaced = -1;
  int64_t first = std::ssize(plan.arguments);
  std::vector<const LaunchSpec *> lastUse(plan.bufferBytes.size());
  for (const LaunchSpec &launch : plan.launches)
    for (int64_t buffer : launch.buffers)
      if (buffer >= first)
        lastUse[buffer - first] = &launch;
  for (const ResultSpec &result : plan.results)
    if (result.buffer >= first)
      lastUse[result.buffer - first] = nullptr;

  offsets.assign(lastUse.size(), kUnplaced);
  std::map<int64_t, int64_t> taken;
  for (Grid grid : grids) {
    SmallVector<int64_t> temporaries;
    for (const LaunchSpec &launch : grid)
      for (int64_t buffer : launch.buffers)
        if (buffer >= first && lastUse[buffer - first])
          temporaries.push_back(buffer - first);
    for (int64_t index : temporaries) {
      if (offsets[index] != kUnplaced)
        continue;
      auto bytes = int64_t(alignTo(
          std::max<int64_t>(values[plan.bufferBytes[index]], 1), kAlign));
      int64_t offset = 0;
      for (auto it = taken.begin();
           it != taken.end() && it->first < offset + bytes; ++it)
        offset = it->second;
      offsets[index] = offset;
      taken[offset] = offset + bytes;
      workspaceBytes = std::max(workspaceBytes, offset + bytes);
    }
    for (int64_t index : temporaries)
      if (lastUse[index] < grid.end())
        taken.erase(offsets[index]);
  }
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

SmallVector<int64_t> Executable::getValues(ArrayRef<Expr> exprs) const {
  return map_to_vector(exprs, [&](Expr expr) { return values[expr]; });
}

Expected<char *> Executable::allocate(const Caller &caller, int32_t index,
                                      DLDataType dtype,
                                      ArrayRef<int64_t> shape) const {
  DLDevice device = gpu ? DLDevice{kDLCUDA, gpu->ordinal} : DLDevice{kDLCPU, 0};
  void *data = caller.allocate(caller.context, index, device, dtype,
                               int32_t(shape.size()), shape.data());
  if (is_contained(shape, 0))
    return nullptr;
  if (!data)
    return fail(BMM_OUT_OF_MEMORY, "cannot allocate {0:$[x]} elements of {1}",
                make_range(shape.begin(), shape.end()), getTypeName(dtype));
  if (reinterpret_cast<uintptr_t>(data) % 16)
    return fail(BMM_INVALID_ARGUMENT,
                "the allocator's memory is not aligned to 16 bytes");
  if (!gpu)
    adviseHugePages(data, product_of(shape) * (dtype.bits / 8));
  return static_cast<char *>(data);
}

Observer &bmmjit::getObserver() {
  static thread_local Observer observer;
  return observer;
}

Error Executable::run(Arguments arguments, const Caller &caller) const {
  SmallVector<char *, 16> buffers;
  for (auto [index, tensor] : enumerate(arguments)) {
    buffers.push_back(getData(tensor));
    if (!tensor.data && !isEmpty(tensor))
      return fail(BMM_INVALID_ARGUMENT, "argument {0} has no data", index);
  }
  buffers.resize(arguments.size() + offsets.size());
  for (auto [index, result] : enumerate(plan.results))
    if (result.buffer >= std::ssize(arguments))
      if (Error error = allocate(caller, int32_t(index), result.dtype,
                                 getValues(result.sizes))
                            .moveInto(buffers[result.buffer]))
        return error;
  if (workspaceBytes) {
    Expected<char *> workspace =
        allocate(caller, BMM_WORKSPACE, {kDLInt, 8, 1}, workspaceBytes);
    if (!workspace)
      return workspace.takeError();
    for (auto [buffer, offset] :
         zip(drop_begin(buffers, arguments.size()), offsets))
      if (offset >= 0)
        buffer = *workspace + offset;
  }

  std::optional<cuda::DeviceScope> scope;
  if (gpu)
    scope.emplace(*gpu);
  Observer observer = caller.counted ? getObserver() : Observer();
  Expected<bool> replayed =
      replays && !observer.notify ? replay(buffers, caller.stream) : false;
  if (!replayed)
    return replayed.takeError();
  auto submit = [&](const cuda::LaunchConfig &config, cuda::Handle function,
                    void **parameters) {
    return gpu->driver.launchKernel(&config, function, parameters, nullptr);
  };
  for (Grid grid : ArrayRef(grids).drop_front(*replayed ? grids.size() : 0)) {
    // The launches of a convoy have no order, so the interpreter turns it
    // round.
    for (const LaunchSpec &spec : reverse(grid)) {
      if (observer.notify)
        observer.notify(observer.context, spec.op);
      if (plan.interpret)
        if (Error error =
                interpret(spec, &spec - grid.begin(), buffers, arguments))
          return error;
    }
    if (!plan.interpret)
      if (Error error = launch(grid, buffers, caller.stream, submit))
        return error;
  }
  if (caller.counted) {
    count(BMM_GENERATED_CALLS, plan.fusedOps - libraryCalls.size());
    count(BMM_CUBLAS_CALLS, libraryCalls.size());
  }
  return Error::success();
}

Expected<bool> Executable::replay(ArrayRef<char *> buffers,
                                  void *stream) const {
  return replays->run(buffers, stream, [&](Submit submit) -> Error {
    for (Grid grid : grids)
      if (Error error = launch(grid, buffers, stream, submit))
        return error;
    return Error::success();
  });
}

Error Executable::encode(const TensorMapSpec &spec, void *address,
                         cuda::TensorMap &map) const {
  // Values of CUtensorMapDataType and CUtensorMapL2promotion.
  constexpr int kUInt8 = 0, kUInt16 = 1, kUInt32 = 2, kTF32 = 11,
                kPromoteTo128Bytes = 2;
  uint64_t sizes[5], strides[5];
  uint32_t box[5], steps[5] = {1, 1, 1, 1, 1};
  for (auto [dim, size] : enumerate(spec.sizes)) {
    sizes[dim] = values[size];
    box[dim] = spec.box[dim];
  }
  for (auto [dim, stride] : enumerate(spec.strides))
    strides[dim] = values[stride] * spec.elementBytes;
  // CUtensorMapSwizzle counts 32, 64 and 128 bytes as 1, 2 and 3.
  auto swizzle = int(Log2_64(spec.box[0] * spec.elementBytes)) - 4;
  return gpu->driver.check(
      gpu->driver.tensorMapEncode(&map,
                                  spec.elementBytes == 1   ? kUInt8
                                  : spec.elementBytes == 2 ? kUInt16
                                  : spec.isInteger         ? kUInt32
                                                           : kTF32,
                                  spec.sizes.size(), address, sizes, strides,
                                  box, steps, /*interleave=*/0, swizzle,
                                  kPromoteTo128Bytes,
                                  /*fill with zeros*/ 0),
      "encoding a tensor map");
}

Error Executable::launch(Grid grid, ArrayRef<char *> buffers, void *stream,
                         Submit submit) const {
  const LaunchSpec &spec = grid.front();
  SmallVector<char *, 16> pointers;
  SmallVector<int64_t, 32> slots;
  int64_t blocks = 0;
  for (const LaunchSpec &each : grid) {
    if (spec.convoy)
      slots.push_back(blocks);
    blocks += values[each.blocks];
    for (auto [buffer, offset] : zip(each.buffers, each.offsets))
      slots.push_back(reinterpret_cast<intptr_t>(
          pointers.emplace_back(buffers[buffer] + values[offset])));
    for (Expr scalar : each.scalars)
      slots.push_back(values[scalar]);
  }
  if (spec.cublas)
    return libraryCalls.at(&spec)->run(pointers, stream);
  if (!gpu) {
    const int64_t &fault = slots.emplace_back(0);
    if (Error error = launchOnHost(
            reinterpret_cast<Kernel::HostFunction>(functions[spec.kernel]),
            spec, slots.data(), blocks))
      return error;
    return fault ? fail(BMM_INDEX_OUT_OF_RANGE, "an index is out of range")
                 : Error::success();
  }

  if (blocks == 0)
    return Error::success();

  std::vector<cuda::TensorMap> maps(spec.tensorMaps.size());
  SmallVector<void *, 32> parameters;
  for (auto [map, mapSpec] : zip(maps, spec.tensorMaps)) {
    if (Error error = encode(mapSpec, pointers[mapSpec.buffer], map))
      return error;
    parameters.push_back(&map);
  }
  if (spec.convoy) {
    slots.resize(kConvoyWords, blocks);
    parameters.push_back(slots.data());
  } else {
    append_range(parameters, make_pointer_range(slots));
  }

  // Kernels for sm_90 wait for their predecessors themselves.
  constexpr int kProgrammaticStreamSerialization = 6;
  cuda::LaunchAttribute early{kProgrammaticStreamSerialization, {1}};
  cuda::LaunchConfig config{{unsigned(blocks), 1, 1},
                            {unsigned(spec.threads), 1, 1},
                            unsigned(spec.sharedBytes),
                            stream,
                            &early,
                            StringRef(plan.target).starts_with("sm_90")};
  return gpu->driver.check(
      submit(config, functions[spec.kernel], parameters.data()),
      "launching " + plan.kernels[spec.kernel]->getBinary().name);
}

Error Executable::interpret(const LaunchSpec &spec, size_t member,
                            ArrayRef<char *> buffers,
                            Arguments arguments) const {
  Launch launch{values[spec.blocks],
                spec.sharedBytes,
                {},
                {},
                getValues(spec.scalars),
                member};
  for (const TensorMapSpec &map : spec.tensorMaps)
    launch.tensorMaps.push_back(
        {map.buffer, getValues(map.sizes), getValues(map.strides)});
  for (auto [position, number] : enumerate(spec.buffers)) {
    Launch::Buffer &buffer = launch.buffers.emplace_back(
        Launch::Buffer{buffers[number], 0, 0, position >= spec.operands});
    if (number >= std::ssize(arguments)) {
      buffer.end = values[plan.bufferBytes[number - arguments.size()]];
    } else if (const DLTensor &tensor = arguments[number]; !isEmpty(tensor)) {
      int64_t width = buffer.end = tensor.dtype.bits / 8;
      for (auto [size, stride] : zip(getShape(tensor), getStrides(tensor)))
        (stride < 0 ? buffer.begin : buffer.end) += (size - 1) * stride * width;
    }
    // What a temporary held before its first launch means nothing.
    buffer.isFresh = number >= std::ssize(arguments) &&
                     none_of(ArrayRef(plan.launches.data(), &spec),
                             [&](const LaunchSpec &earlier) {
                               return is_contained(earlier.buffers, number);
                             });
    buffer.isSettled =
        number < std::ssize(arguments) && &spec >= grids.front().end() &&
        none_of(
            plan.results,
            [&](const ResultSpec &result) { return result.buffer == number; });
    int64_t skipped = values[spec.offsets[position]];
    buffer.data += skipped;
    buffer.begin -= skipped;
    buffer.end -= skipped;
  }
  return plan.interpret(spec.kernel, launch);
}
