//===- BatchKernel.cpp - Tiny matrices, several to a vector ---------------===//
//
// A block is a group of adjacent matrices. Their outputs fill the lanes in
// row-major order, and constant shuffles bring each lane its terms:
//
//     sums    c00 c01 c10 c11   c00' c01' c10' c11'
//     k = 0   a00 a00 a10 a10   a00' a00' a10' a10'
//           x b00 b01 b00 b01   b00' b01' b00' b01'
//
//===----------------------------------------------------------------------===//

#include "passes/families/cpu/Cpu.h"
#include "passes/lower/cpu/Vectors.h"
#include "llvm/Support/SaveAndRestore.h"

#include <set>

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

using Nest = TinyRun::Nest;

namespace {

/// One factor of a group of `count` matrices, of which the last group of a
/// batch may have fewer than the others.
class GroupFactor {
public:
  GroupFactor(const Share &share, const TinyRun &run, unsigned index,
              const Coord &origin, Val count)
      : kernel(share.kernel), lanes(share.layout.lanes), sizes(run.sizes),
        strides(run.select(kernel.factors[index].access.getStrides())),
        element(kernel.factors[index].getStoredType()) {
    int64_t group = kernel.schedule.stages, matrix = run.getSpan(strides);
    span = (group - 1) * strides[0] + matrix;

    // A short group is read from a copy, so that no load needs a mask.
    Val source = kernel.factors[index].getAddress(origin);
    Val copy = advance(share.scratch, index ? 0 : share.layout.lhsOffset);
    kernel.e.when(count < group, [&] {
      Val length = (count - 1) * strides[0] + matrix;
      kernel.e.loop(0, length, lanes, [&](Val i) {
        storeVector(
            advance(copy, i, element),
            loadFirst(advance(source, i, element), element, lanes, length - i));
      });
    });
    base = select(count < group, copy, source);
  }

  /// The terms at `k` of `lanes` outputs from `first`.
  Val getTerms(int64_t first, int64_t k) const {
    int64_t cells = sizes[1] * sizes[2];
    SmallVector<int64_t> offsets;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      int64_t i = std::min(first + lane, kernel.schedule.stages * cells - 1);
      offsets.push_back(i / cells * strides[0] +
                        i % cells / sizes[2] * strides[1] +
                        i % sizes[2] * strides[2] + k * strides[3]);
    }
    return gather(offsets);
  }

private:
  /// Shuffles in, one after the other, the vectors that hold `offsets`.
  Val gather(ArrayRef<int64_t> offsets) const {
    std::set<int64_t> windows;
    for (int64_t offset : offsets)
      windows.insert(offset / lanes);
    int64_t width = std::min(lanes, span);
    Val result = kernel.e.zero(VectorType::get(lanes, kernel.getSumType()));
    for (int64_t window : windows) {
      int64_t start = std::min(window * lanes, span - width);
      SmallVector<int64_t> indices;
      for (auto [lane, offset] : llvm::enumerate(offsets))
        indices.push_back(offset / lanes == window  ? lanes + offset - start
                          : offset / lanes < window ? int64_t(lane)
                                                    : kAnyLane);
      Val loaded = loadVector(advance(base, start, element), element, width);
      result = permute(result, loaded.to(kernel.getSumType()), indices);
    }
    return result;
  }

  static constexpr int64_t kAnyLane = -1;
  Kernel &kernel;
  int64_t lanes;
  Nest sizes, strides;
  Type element;
  /// The elements from the first of a whole group to its last.
  int64_t span;
  Val base;
};

} // namespace

/// Whether each input and output is one value for a group, or lies as its sums
/// do.
static bool isFlat(Kernel &kernel, const TinyRun &run) {
  int64_t m = run.sizes[1], n = run.sizes[2];
  return llvm::all_of(llvm::concat<Operand>(kernel.inputs, kernel.outputs),
                      [&](const Operand &operand) {
                        Nest strides = run.select(operand.access.getStrides());
                        return strides == Nest{m * n, m > 1 ? n : 0, n > 1} ||
                               strides == Nest{};
                      });
}

/// Runs the epilogue on `length` sums as if they were a single row.
static void finishFlat(const Share &share, const TinyRun &run,
                       const Coord &origin, Val length, Val sums) {
  Kernel &kernel = share.kernel;
  llvm::SaveAndRestore inputs(kernel.inputs), outputs(kernel.outputs);
  for (Operand &operand :
       llvm::concat<Operand>(kernel.inputs, kernel.outputs)) {
    SmallVector<int64_t> strides(operand.access.getStrides());
    along(strides, Axis::N) = strides[run.loop] != 0;
    along(operand.strides, Axis::N) = kernel.index(along(strides, Axis::N));
    operand.access = operand.access.with(strides, 1);
  }
  share.finish(origin, kernel.index(1), length, sums, 0, Axis::N,
               {share.layout.lanes, share.layout.lanes});
}

void cpu::emitBatchKernel(const Share &share) {
  Kernel &kernel = share.kernel;
  Emitter &e = kernel.e;
  Type type = kernel.getSumType();
  int64_t group = kernel.schedule.stages, lanes = share.layout.lanes;
  TinyRun run(kernel.op.getSizes());
  int64_t n = run.sizes[2], cells = run.sizes[1] * n;
  Val sums = advance(share.scratch, share.layout.sumsOffset);
  Val zero = kernel.index(0), length = kernel.sizes[run.loop];
  Val groups = ceilDiv(length, group);

  e.loop(share.begin, share.end, 1, [&](Val block) {
    Val outer = run.loop ? block / groups : zero;
    Val first = (block - outer * groups) * group;
    Coord origin = run.byRows
                       ? kernel.locate(outer, first, zero)
                       : kernel.locate(outer * length + first, zero, zero);
    Val count = min(length - first, group);
    GroupFactor lhs(share, run, 0, origin, count);
    GroupFactor rhs(share, run, 1, origin, count);
    for (int64_t i = 0; i < group * cells; i += lanes) {
      Val sum = e.zero(VectorType::get(lanes, type));
      for (int64_t k = 0; k < run.sizes[3]; ++k)
        sum = fma(lhs.getTerms(i, k), rhs.getTerms(i, k), sum);
      storeVector(advance(sums, i, type), sum);
    }

    if (isFlat(kernel, run))
      return finishFlat(share, run, origin, count * cells, sums);
    e.loop(0, count, 1, [&](Val matrix) {
      Coord at = origin;
      at[run.loop] = at[run.loop] + matrix;
      share.finish(at, kernel.index(run.sizes[1]), kernel.index(n),
                   advance(sums, matrix * cells, type), n, Axis::N,
                   {std::min(int64_t(llvm::PowerOf2Ceil(n)), lanes)});
    });
  });
}
