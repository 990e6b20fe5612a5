//===- Turntable.cpp - Operands that lie across a loop's lanes ------------===//

#include "passes/lower/cpu/Turntable.h"

#include "passes/lower/Subroutine.h"
#include "passes/lower/Summation.h"
#include "passes/lower/cpu/Sweep.h"
#include "passes/lower/cpu/Vectors.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

/// Of the squares that are transposed in registers.
static int64_t getSide(int64_t elementBytes, int64_t vectorBytes) {
  return vectorBytes / std::max<int64_t>(elementBytes, 4);
}

bool Walk::turns(const OperandTraits &operand) const {
  return operand.unit == axis && operand.follows(lanes) && width > 1 &&
         !operand.iota && !operand.table && !operand.remap &&
         operand.terms == 1;
}

/// The end of a line may take a part of a square, but no less than this.
constexpr int64_t kNarrowest = 4;

double Walk::estimateClocks(const OperandTraits &operand, int64_t steps,
                            int64_t vectorBytes) const {
  constexpr double kCallClocks = 20, kLineClocks = 2, kStepClocks = 4;
  int64_t side = getSide(operand.bytes, vectorBytes), left = steps % side,
          taken =
              steps - left +
              (left ? std::max<int64_t>(llvm::PowerOf2Ceil(left), kNarrowest)
                    : 0);
  return kCallClocks * double(llvm::divideCeilSigned(steps, getDepth())) +
         double(llvm::divideCeilSigned(width, side)) *
             (kLineClocks * double(llvm::alignTo(steps, side)) +
              kStepClocks * double(taken));
}

namespace {
/// Moves a stretch between an operand's `lines` of `length`, and its copy. That
/// has room for whole squares, and so needs no masks.
struct Transposer {
  Val first, pitch, lead, lines, length, copy;
  int64_t copyPitch, side;
  Type element;
  bool isOutput;

  void run() const {
    Emitter &e = first.emitter();
    e.loop(0, lines, side, [&](Val line) {
      e.loop(0, length, side, [&](Val offset) {
        move({advance(first, line * pitch + offset, element),
              advance(copy, offset * copyPitch + line, element), lines - line,
              length - offset},
             std::min(kNarrowest, side));
      });
    });
  }

private:
  struct Square {
    Val own, copy;
    /// What is left of the lines, and of each.
    Val height, width;
  };

  /// With the fewest `columns` that hold it. A vector then has several lines.
  void move(const Square &square, int64_t columns) const {
    auto now = [&] {
      return isOutput ? store(square, columns) : load(square, columns), Vals();
    };
    auto wider = [&] { return move(square, 2 * columns), Vals(); };
    columns == side
        ? now()
        : first.emitter().branch(square.width > columns, wider, now);
  }

  void load(const Square &square, int64_t columns) const {
    auto read = [&](Val count) {
      SmallVector<Vals> runs(columns);
      Val address = square.own;
      for (int64_t i = 0; i < side; ++i) {
        prefetch(advance(address, lead, element), Cache::L1);
        runs[i % columns].push_back(
            count ? loadMasked(address, element, columns, count)
                  : loadVector(address, element, columns));
        address = advance(
            address, count ? select(square.height > i + 1, pitch, 0) : pitch,
            element);
      }
      return llvm::map_to_vector(runs, concat);
    };
    Vals runs = transpose(first.emitter().branch(
        (square.height < side) | (square.width < columns),
        [&] { return read(square.width); }, [&] { return read({}); }));
    for (auto [i, run] : llvm::enumerate(runs))
      storeVector(advance(square.copy, i * copyPitch, element), run);
  }

  void store(const Square &square, int64_t columns) const {
    Vals runs =
        transpose(llvm::map_to_vector(llvm::seq(columns), [&](int64_t i) {
          return loadVector(advance(square.copy, i * copyPitch, element),
                            element, side);
        }));
    for (int64_t i = 0; i < side; ++i)
      first.emitter().when(square.height > i, [&] {
        Val address = advance(square.own, pitch * i, element);
        prefetch(advance(address, lead, element), Cache::L1);
        storeFirst(address, slice(runs[i % columns], i - i % columns, columns),
                   square.width);
      });
  }
};
} // namespace

Turntable::Turntable(Kernel &kernel, Walk walk, Coord origin, Val length,
                     ArrayRef<Role> roles, Val scratch)
    : kernel(kernel), walk(walk), origin(std::move(origin)), length(length) {
  int64_t taken = 0;
  for (Role role : roles)
    for (Operand &operand : kernel.getOperands(role)) {
      OperandTraits traits(operand.access);
      int64_t bytes = walk.getDepth() * walk.width * traits.bytes;
      if (walk.turns(traits) && taken + bytes <= kBytes)
        slots.push_back({&operand,
                         advance(scratch, std::exchange(taken, taken + bytes)),
                         role == Role::Output});
    }
}

void Turntable::turn(const Slot &slot, Val first) {
  const Operand &operand = *slot.operand;
  Val size = kernel.size(walk.axis),
      lead = select(size > walk.getDepth(), kernel.index(walk.getDepth()),
                    Sweep{kernel, walk.axis, walk.lanes, size}.getLead(
                        operand, walk.width));
  int64_t bytes = getByteWidth(operand.getStoredType());
  callProcedure(
      kernel,
      llvm::formatv("turn_{0}_{1}x{2}", slot.isOutput ? "out" : "in",
                    walk.width, bytes),
      {operand.getAddress(origin.moved(walk.axis, first)),
       along(operand.strides, walk.lanes), lead,
       min(kernel.size(walk.lanes) - along(origin, walk.lanes), walk.width),
       min(length - first, walk.getDepth()), slot.scratch},
      [&](ArrayRef<Val> x) {
        Transposer{x[0],
                   x[1],
                   x[2],
                   x[3],
                   x[4],
                   x[5],
                   walk.width,
                   std::min(getSide(bytes, kernel.target.isa->vectorBytes),
                            walk.width),
                   kernel.e.getIntegerType(8 * bytes),
                   slot.isOutput}
            .run();
      });
}

Operand Turntable::getCopy(const Slot &slot, Val first) const {
  SmallVector<int64_t> known(origin.size());
  along(known, walk.lanes) = 1;
  along(known, walk.axis) = ShapedType::kDynamic;
  Operand copy{.access = slot.operand->access.with(known, /*vector=*/1),
               .base = slot.scratch,
               .strides = Vals(origin.size(), kernel.index(0))};
  along(copy.strides, walk.lanes) = kernel.index(1);
  along(copy.strides, walk.axis) = kernel.index(walk.width);
  copy.start = kernel.index(0) - copy.getOffset(origin.moved(walk.axis, first));
  return copy;
}

void Turntable::visit(Val first, function_ref<void(Val)> body) {
  auto bringIn = [&] {
    for (const Slot &slot : slots)
      if (!slot.isOutput)
        turn(slot, first);
  };
  std::exchange(visited, true)
      ? kernel.e.when(length > walk.getDepth(), bringIn)
      : bringIn();
  SmallVector<Operand, 0> originals;
  for (const Slot &slot : slots)
    originals.push_back(std::exchange(*slot.operand, getCopy(slot, first)));
  body(min(first + walk.getDepth(), length));
  for (auto [slot, original] : llvm::zip(slots, originals))
    *slot.operand = original;
}

void Turntable::forEach(function_ref<void(Val)> body) {
  if (slots.empty())
    return kernel.e.loop(0, length, 1, body);
  kernel.e.loop(0, length, walk.getDepth(), [&](Val first) {
    visit(first, [&](Val end) { kernel.e.loop(first, end, 1, body); });
    for (const Slot &slot : slots)
      if (slot.isOutput)
        turn(slot, first);
  });
}

Vals Turntable::reduce(ArrayRef<Combiner> combiners, ArrayRef<Val> totals,
                       function_ref<Vals(Val, Vals)> addStep) {
  auto addSteps = [&](Val first, Val end, ArrayRef<Val> sums) {
    return reduceInBlocks({first, end, 1, kTermsPerBlock}, combiners, sums,
                          addStep);
  };
  if (slots.empty())
    return addSteps(kernel.index(0), length, totals);
  return reduceInBlocks(
      {kernel.index(0), length, walk.getDepth(), 1}, combiners, totals,
      [&](Val first, Vals partial) {
        visit(first, [&](Val end) { partial = addSteps(first, end, partial); });
        return partial;
      });
}
