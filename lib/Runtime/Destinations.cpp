//===- Destinations.cpp - Results that are written over arguments ---------===//

#include "lib/Runtime/Destinations.h"

#include "lib/Runtime/Kernel.h"
#include "llvm/ADT/Sequence.h"

using namespace bmmjit;
using namespace llvm;

Ties bmmjit::getTies(const Plan &plan) {
  Ties ties;
  for (const ResultSpec &result : plan.results)
    ties.push_back(result.buffer < std::ssize(plan.arguments) ? result.buffer
                                                              : -1);
  return ties;
}

Error bmmjit::checkWritten(Arguments arguments, ArrayRef<int64_t> ties) {
  for (auto [result, tie] : enumerate(ties)) {
    if (tie < 0 || isEmpty(arguments[tie]))
      continue;
    SmallVector<std::pair<double, int64_t>> dims;
    for (auto [size, stride] :
         zip(getShape(arguments[tie]), getStrides(arguments[tie])))
      if (size != 1)
        dims.emplace_back(std::abs(double(stride)), size);
    sort(dims);
    double reach = 0;
    for (auto [stride, size] : dims) {
      if (stride <= reach)
        return fail(
            BMM_INVALID_ARGUMENT,
            "the tensor for result {0} may have elements that share memory",
            result);
      reach += stride * double(size - 1);
    }
  }
  return Error::success();
}

/// The addresses from its lowest byte up to its highest.
static std::pair<uint64_t, uint64_t> getSpan(const DLTensor &tensor) {
  if (!tensor.data || isEmpty(tensor))
    return {};
  uint64_t width = tensor.dtype.bits / 8,
           begin = reinterpret_cast<uintptr_t>(getData(tensor)),
           end = begin + width;
  for (auto [size, stride] : zip(getShape(tensor), getStrides(tensor)))
    (stride < 0 ? begin : end) += uint64_t(size - 1) * stride * width;
  return {begin, end};
}

bool bmmjit::overlaps(Arguments arguments, ArrayRef<int64_t> ties) {
  if (all_of(ties, [](int64_t tie) { return tie < 0; }))
    return false;
  SmallVector<std::pair<std::pair<uint64_t, uint64_t>, bool>, 16> spans;
  for (const DLTensor &tensor : arguments)
    spans.emplace_back(getSpan(tensor), false);
  for (int64_t tie : ties)
    if (tie >= 0)
      spans[tie].second = true;
  sort(spans);
  uint64_t endOfAny = 0, endOfWritten = 0;
  for (auto [span, isWritten] : spans) {
    if (span.first < (isWritten ? endOfAny : endOfWritten))
      return true;
    endOfAny = std::max(endOfAny, span.second);
    endOfWritten = std::max(endOfWritten, isWritten ? span.second : 0);
  }
  return false;
}

void bmmjit::passResults(Plan &plan) {
  auto add = [&](Node node) {
    plan.nodes.push_back(node);
    return std::ssize(plan.nodes) - 1;
  };
  int64_t first = std::ssize(plan.arguments), count = std::ssize(plan.results);
  auto numbers = to_vector(seq(first));
  append_range(numbers, seq(first + count,
                            first + count + std::ssize(plan.bufferBytes)));
  for (auto [index, result] : enumerate(plan.results)) {
    int64_t number = first + int64_t(index);
    ArgumentSpec spec{result, std::vector<Expr>(result.sizes.size()),
                      isCpuTarget(plan.target) ? 1 : 16};
    Expr stride = add({Node::Constant, 1, 0});
    for (int64_t dim : reverse(seq(std::ssize(spec.sizes)))) {
      if (plan.nodes[spec.sizes[dim]].kind != Node::Constant)
        plan.guards.push_back({spec.sizes[dim], add({Node::Size, number, dim}),
                               formatv("the tensor for result {0}", index)});
      spec.strides[dim] =
          std::exchange(stride, add({Node::Mul, stride, spec.sizes[dim]}));
    }
    plan.arguments.push_back(spec);
    numbers[std::exchange(result.buffer, number)] = number;
  }
  for (LaunchSpec &launch : plan.launches)
    for (int64_t &buffer : launch.buffers)
      buffer = numbers[buffer];
}
