//===- Runner.cpp - Calling a program with no framework -------------------===//

#include "tools/bmm-run/Runner.h"

#include "lib/Compiler/PlanBuilder.h"

#include <chrono>

using namespace bmmjit;
using namespace llvm;

Runner::Runner(Program &program, const cuda::Device *gpu)
    : program(program), gpu(gpu) {
  if (gpu)
    scope.emplace(*gpu);
}

Runner::~Runner() {
  for (Buffer &buffer : concat<Buffer>(inputs, make_second_range(outputs))) {
    if (gpu)
      gpu->driver.memFree(buffer.data);
    else
      std::free(buffer.data);
  }
}

void Runner::allocate(Buffer &buffer, DLDataType dtype,
                      ArrayRef<int64_t> shape) {
  buffer.shape = to_vector(shape);
  buffer.bytes = product_of(shape) * (dtype.bits / 8);
  size_t bytes = std::max<size_t>(buffer.bytes, 1);
  if (gpu)
    gpu->driver.memAlloc(&buffer.data, bytes);
  else
    buffer.data = std::malloc(bytes);
}

Error Runner::copy(void *to, const void *from, size_t bytes) {
  if (gpu && bytes)
    return gpu->driver.check(gpu->driver.memcpy(to, from, bytes),
                             "copying a tensor");
  std::memcpy(to, from, bytes);
  return Error::success();
}

Error Runner::addArgument(const reference::Tensor &tensor, bool isUnsigned) {
  Buffer &buffer = inputs.emplace_back();
  DLDataType dtype = getDataType(tensor.element);
  if (isUnsigned)
    dtype.code = kDLUInt;
  allocate(buffer, dtype, tensor.shape);
  if (!buffer.data)
    return fail(BMM_OUT_OF_MEMORY, "cannot allocate argument {0}",
                arguments.size());
  arguments.push_back({.data = buffer.data,
                       .device = {gpu ? kDLCUDA : kDLCPU, 0},
                       .ndim = int32_t(buffer.shape.size()),
                       .dtype = dtype,
                       .shape = buffer.shape.data()});
  return copy(buffer.data, tensor.pack().data(), buffer.bytes);
}

Expected<double> Runner::time(int64_t calls) {
  auto provide = [](void *context, int32_t index, DLDevice, DLDataType dtype,
                    int32_t ndim, const int64_t *shape) {
    auto *self = static_cast<Runner *>(context);
    Buffer &buffer = self->outputs[index];
    if (!buffer.data)
      self->allocate(buffer, dtype, {shape, size_t(ndim)});
    return buffer.data;
  };
  auto start = std::chrono::steady_clock::now();
  for (int64_t call = 0; call < calls; ++call)
    if (Error error = program.run(arguments, {nullptr, provide, this}))
      return error;
  if (gpu)
    if (Error error =
            gpu->driver.check(gpu->driver.ctxSynchronize(), "running"))
      return error;
  std::chrono::duration<double, std::micro> elapsed =
      std::chrono::steady_clock::now() - start;
  return elapsed.count() / double(calls);
}

Expected<reference::Tensor> Runner::getResult(int32_t index,
                                              mlir::Type element) {
  int64_t tie = program.ties[index];
  const Buffer &buffer = tie < 0 ? outputs[index] : inputs[tie];
  std::string bytes(buffer.bytes, '\0');
  if (Error error = copy(bytes.data(), buffer.data, buffer.bytes))
    return error;
  return reference::Tensor::unpack(element, buffer.shape, bytes);
}
