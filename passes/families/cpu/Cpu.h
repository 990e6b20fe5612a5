//===- Cpu.h - What the kernels of the cpu family share ---------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CPU_CPU_H
#define BMM_PASSES_FAMILIES_CPU_CPU_H

#include "passes/families/cpu/Layout.h"
#include "passes/lower/cpu/HostFunction.h"

namespace mlir::bmm::cpu {

/// Up to `block.n` columns of one matrix. Each of its rows of tiles is a block.
struct Panel {
  /// Of the part that is in a share, and of the whole of the next panel.
  Coord origin, next;
  Val rows, columns;
};

/// A stretch is taken in runs of `whole` with no masks, if that is not zero,
/// and what is left in runs of `masked`.
struct RunWidths {
  int64_t masked, whole = 0;
};

/// A kernel's share of the blocks, and its thread's scratch memory.
struct Share {
  Share(Kernel &kernel, const HostCall &call);

  /// With groups, each panel is of one, and K may then be empty.
  void forEachPanel(function_ref<void(const Panel &)> body) const;
  void forEachGroup(const Panel &panel,
                    function_ref<void(const Panel &)> body) const;

  /// Calls `body` for each piece of up to `step` of `extent`, which is at most
  /// the size of `axis`.
  void forEachPiece(Axis axis, Val extent, int64_t step,
                    function_ref<void(Val offset, Val length)> body) const;

  /// Calls `body` for each run of `extent`, which must end within `axis`.
  void forEachRun(Axis axis, Val extent, RunWidths widths,
                  function_ref<void(Val offset, int64_t width)> body) const;

  /// The length of the part of K that starts at `origin`.
  Val getDepth(const Coord &origin) const;

  /// Runs the epilogue on `rows` x `columns` sums in memory, in runs
  /// along `axis`. The last run may read past those sums. Each product's
  /// follow the last's by a block of rows.
  void finish(const Coord &origin, Val rows, Val columns, Val sums,
              int64_t pitch, Axis axis, RunWidths widths) const;

  /// The size of `axis` if it is compiled in, and else the largest integer.
  int64_t getBound(Axis axis) const;

  Kernel &kernel;
  CpuLayout layout;
  Val begin, end, scratch;
};

void emitMapKernel(const Share &share);
void emitBlockedKernel(const Share &share);
void emitBatchKernel(const Share &share);

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_FAMILIES_CPU_CPU_H
