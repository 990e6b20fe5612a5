//===- Cpu.cpp - What the kernels of the cpu family share -----------------===//

#include "passes/families/cpu/Cpu.h"

#include "passes/lower/Epilogue.h"
#include "passes/lower/cpu/Vectors.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

Share::Share(Kernel &kernel, const HostCall &call)
    : kernel(kernel), layout(kernel.traits, kernel.schedule, kernel.target),
      begin(call.begin), end(call.end), scratch(call.scratch) {}

int64_t Share::getBound(Axis axis) const {
  int64_t size = along(kernel.op.getSizes(), axis);
  return ShapedType::isDynamic(size) ? INT64_MAX : size;
}

void Share::forEachPanel(function_ref<void(const Panel &)> body) const {
  int64_t height = kernel.schedule.tile.m, run = kernel.schedule.tile.n;
  Val m = kernel.size(Axis::M), n = kernel.size(Axis::N),
      width = kernel.index(layout.block.n);
  Val blocks = ceilDiv(m, height), panels = ceilDiv(n, width);
  // A narrow last panel would leave its thread with little to do.
  if (layout.core == CpuCore::Map)
    width = ceilDiv(n, panels * run) * run;
  kernel.e.loop(begin / blocks, ceilDiv(end, blocks), 1, [&](Val panel) {
    Val top = kernel.index(0), bottom = m;
    if (getBound(Axis::M) > height) {
      Val first = panel * blocks;
      top = (begin - min(begin, first)) * height;
      bottom = min((end - first) * height, m);
    }
    auto locate = [&](Val number, Val row) {
      return kernel.locate(number / panels, row, number % panels * width);
    };
    Coord origin = locate(panel, top);
    Panel whole{origin, locate(panel + 1, kernel.index(0)), bottom - top,
                min(n - along(origin, Axis::N), width)};
    kernel.traits.cut ? forEachGroup(whole, body) : body(whole);
  });
}

void Share::forEachGroup(const Panel &panel,
                         function_ref<void(const Panel &)> body) const {
  Emitter &e = kernel.e;
  Axis cut = *kernel.traits.cut;
  Val size = kernel.size(cut), count = kernel.sizes[0], start = kernel.index(0);
  // What the groups leave ends with the loop.
  auto getEnd = [&](Val group) {
    Val given = loadScalar(
        advance(kernel.ends.base,
                min(group, count - 1) * kernel.ends.strides[0], e.getI32Type()),
        e.getI32Type());
    return combine(Combiner::Max, start,
                   select(group < count, min(size, given), size));
  };
  Panel part = panel;
  auto visit = [&](Val depth) {
    llvm::SaveAndRestore sizes(kernel.sizes);
    along(kernel.sizes, Axis::K) = depth;
    body(part);
  };
  if (cut == Axis::K) {
    e.loop(0, panel.origin[0], 1, Carried(start),
           [&](Val group) { start = getEnd(group); });
    along(part.origin, Axis::K) = along(part.next, Axis::K) = start;
    return visit(getEnd(panel.origin[0]));
  }

  Val &extent = cut == Axis::M ? part.rows : part.columns;
  Val first = along(panel.origin, cut), last = first + extent;
  e.loop(0, count + 1, 1, Carried(start), [&](Val group) {
    Val end = getEnd(group), from = combine(Combiner::Max, start, first);
    extent = min(end, last) - from;
    part.origin[0] = min(group, count - 1);
    along(part.origin, cut) = from;
    part.next = part.origin.moved(cut, extent);
    part.next[0] = group + 1;
    e.when(extent > 0,
           [&] { visit(select(group < count, kernel.size(Axis::K), 0)); });
    start = end;
  });
}

void Share::forEachPiece(Axis axis, Val extent, int64_t step,
                         function_ref<void(Val, Val)> body) const {
  if (getBound(axis) <= step)
    return body(kernel.index(0), extent);
  kernel.e.loop(0, extent, step,
                [&](Val offset) { body(offset, min(extent - offset, step)); });
}

void Share::forEachRun(Axis axis, Val extent, RunWidths widths,
                       function_ref<void(Val, int64_t)> body) const {
  Val whole = kernel.index(0);
  if (int64_t wide = widths.whole) {
    whole = extent / wide * wide;
    kernel.withinBounds(axis, [&] {
      kernel.e.loop(0, whole, wide, [&](Val offset) { body(offset, wide); });
    });
  }
  kernel.e.loop(whole, extent, widths.masked,
                [&](Val offset) { body(offset, widths.masked); });
}

Val Share::getDepth(const Coord &origin) const {
  return min(kernel.getDepth(), kernel.size(Axis::K) - along(origin, Axis::K));
}

void Share::finish(const Coord &origin, Val rows, Val columns, Val sums,
                   int64_t pitch, Axis axis, RunWidths widths) const {
  // What lies beyond these sums may be another thread's.
  llvm::SaveAndRestore sizes(kernel.sizes);
  along(kernel.sizes, Axis::M) = along(origin, Axis::M) + rows;
  along(kernel.sizes, Axis::N) = along(origin, Axis::N) + columns;

  Type type = kernel.getSumType();
  bool down = axis == Axis::M;
  auto finishRun = [&](Val m, Val n, int64_t width) {
    Vals runs = kernel.forEachProduct([&](int64_t product) -> Vals {
      Val first =
          advance(sums, (m + product * layout.block.m) * pitch + n, type);
      Vals pieces;
      for (int64_t i = 0; i < (down ? width : 1); ++i)
        pieces.push_back(down ? load(advance(first, i * pitch, type), type)
                              : loadVector(first, type, width));
      return {concat(pieces)};
    });
    Epilogue(kernel, {axis, width, 1, getCpuFoldSpan(kernel.schedule)},
             origin.moved(m, n))
        .run(runs);
  };
  // The inner loop keeps its mask.
  forEachRun(axis, down ? rows : columns, widths, [&](Val x, int64_t width) {
    kernel.withinBounds(down ? Axis::N : Axis::M, [&] {
      kernel.e.loop(0, down ? columns : rows, 1, [&](Val y) {
        finishRun(down ? x : y, down ? y : x, width);
      });
    });
  });
}
