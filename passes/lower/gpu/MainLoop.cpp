//===- MainLoop.cpp - A warpgroup's steps along K -------------------------===//

#include "passes/lower/gpu/MainLoop.h"

#include "passes/lower/Epilogue.h"
#include "passes/lower/gpu/RegisterLhs.h"
#include "passes/lower/gpu/Relay.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

using Narrow = KernelTraits::Narrow;

namespace {
struct MainLoop {
  Gpu &gpu;
  const WgmmaLayout &layout;
  Ring &ring;
  const Job &job;
  Slot start;
  Val row, column;
  Meanwhile meanwhile;
  Kernel &kernel = gpu.kernel;
  Emitter &e = gpu.e;
  const Schedule &schedule = kernel.schedule;

  /// The instructions of a step, for each block of rows.
  static constexpr int64_t kInstructions = 4;

  Vals run() {
    int64_t blocks = layout.rowBlocks * layout.slabs[0].copies,
            perBlock = layout.accumulators / blocks;
    Type element = kernel.traits.narrow == Narrow::Integer
                       ? Type(e.getI32Type())
                       : e.getF32Type();
    Vals initial(blocks,
                 e.emit<LLVM::ZeroOp>(LLVM::LLVMStructType::getLiteral(
                     e.getContext(), SmallVector<Type>(perBlock, element))));
    if (job.resumes)
      for (auto [index, sum] : llvm::enumerate(Relay(gpu, layout).begin(job))) {
        auto [block, place] = std::ldiv(int64_t(index), perBlock);
        initial[block] =
            e.emit<LLVM::InsertValueOp>(initial[block], sum, place);
      }
    Vals sums = kernel.traits.narrow == Narrow::Float
                    ? multiplyStepwise(initial)
                : layout.convertsLhs ? multiplyConverted(initial)
                                     : multiplyInPlace(initial);
    // An instruction has the rhs's siblings side by side; a fragment has them
    // apart.
    Vals runs;
    for (int64_t first = 0; first < perBlock; first += layout.columns / 2)
      for (int64_t block = 0; block < blocks; ++block)
        for (int64_t i = 0; i < layout.columns / 2; i += 2)
          runs.push_back(
              concat(ArrayRef(sums).slice(block * perBlock + first + i, 2)));
    return runs;
  }

  void noteAllIssued() const {
    if (meanwhile.allIssued)
      meanwhile.allIssued();
  }

  /// The scalars of `blocks`, after a wait. That does not name them, so they
  /// are pinned below it.
  Vals unpack(ArrayRef<Val> blocks) {
    Vals sums;
    for (Val block : blocks)
      for (int64_t i = 0; i < layout.columns / 2 * layout.slabs[1].copies; ++i)
        sums.push_back(pin(e.emit<LLVM::ExtractValueOp>(block, i))[0]);
    return sums;
  }

  Vals multiplyInPlace(Vals blocks) {
    size_t count = blocks.size();
    blocks.append({start.stage, start.stage, start.phase});
    Vals done = e.loop(0, job.steps, 1, blocks, [&](Val step, Vals sums) {
      Val phase = sums.pop_back_val(), stage = sums.pop_back_val();
      Val previous = sums.pop_back_val();
      ring.await({stage, phase});
      multiplyStage(stage, sums, /*adds=*/true);
      // This step stays in flight; the one before it is done with its stage.
      NVVM::WgmmaWaitGroupSyncOp::create(e, 1);
      e.when(step > 0, [&] { ring.release(previous); });
      if (meanwhile.stepIssued)
        meanwhile.stepIssued(step);
      Slot next = ring.next({stage, phase});
      sums.append({stage, next.stage, next.phase});
      return sums;
    });
    noteAllIssued();
    NVVM::WgmmaWaitGroupSyncOp::create(e, 0);
    ring.release(done[count]);
    return unpack(ArrayRef(done).take_front(count));
  }

  /// fp8 instructions keep too few bits of a long sum, so each step starts from
  /// zero, and is added to the sums in f32. Blocks take turns in the registers
  /// for that.
  Vals multiplyStepwise(const Vals &blocks) {
    Vals initial(layout.accumulators, e.zero(e.getF32Type()));
    initial.append({start.stage, start.phase});
    Vals done = e.loop(0, job.steps, 1, initial, [&](Val, Vals sums) {
      Val phase = sums.pop_back_val(), stage = sums.pop_back_val();
      int64_t count = std::ssize(blocks), perBlock = std::ssize(sums) / count;
      for (int64_t block = 0; block < count; ++block) {
        // Waiting anew keeps ptxas from overlapping blocks, and then spilling.
        ring.await({stage, phase});
        Val part = e.emit<LLVM::UndefOp>(blocks[0].getType());
        multiplyStage(stage, part, /*adds=*/false, block);
        NVVM::WgmmaWaitGroupSyncOp::create(e, 0);
        if (block + 1 == count)
          ring.release(stage);
        for (auto [sum, term] :
             llvm::zip(MutableArrayRef(sums).drop_front(block * perBlock),
                       unpack(part)))
          sum = pin(sum + term)[0];
      }
      Slot next = ring.next({stage, phase});
      sums.append({next.stage, next.phase});
      return sums;
    });
    noteAllIssued();
    done.pop_back_n(2);
    return done;
  }

  /// The lhs's registers are in use until a step is done, so no step stays in
  /// flight. The other warpgroup fills the gap.
  Vals multiplyConverted(Vals blocks) {
    RegisterLhs lhs(gpu, layout, job.origin, row);
    blocks.append({start.stage, start.phase});
    Vals done = e.loop(0, job.steps, 1, blocks, [&](Val step, Vals sums) {
      Val phase = sums.pop_back_val(), stage = sums.pop_back_val();
      ring.await({stage, phase});
      lhs.load(ring.getTile(stage, 0), step);
      Val rhs = describe(1, stage, column);
      NVVM::WgmmaFenceAlignedOp::create(e);
      for (int64_t k = 0; k < kInstructions; ++k)
        for (auto [block, sum] : llvm::enumerate(sums))
          sum = lhs.multiply(int64_t(block), k, sum, complete(1, rhs, k, 0));
      NVVM::WgmmaGroupSyncAlignedOp::create(e);
      NVVM::WgmmaWaitGroupSyncOp::create(e, 0);
      ring.release(stage);
      Slot next = ring.next({stage, phase});
      sums.append({next.stage, next.phase});
      return sums;
    });
    noteAllIssued();
    return unpack(ArrayRef(done).drop_back(2));
  }

  NVVM::WGMMATypes getInputType(unsigned factor) const {
    using enum NVVM::WGMMATypes;
    return TypeSwitch<Type, NVVM::WGMMATypes>(
               kernel.factors[factor].access.getElement())
        .Case([](Float16Type) { return f16; })
        .Case([](BFloat16Type) { return bf16; })
        .Case([](Float8E4M3FNType) { return e4m3; })
        .Case([](Float8E5M2Type) { return e5m2; })
        .Case([](IntegerType) { return s8; })
        .Default(tf32);
  }

  void multiplyStage(Val stage, MutableArrayRef<Val> sums, bool adds,
                     int64_t firstBlock = 0) {
    using namespace NVVM;
    auto shape = e.getAttr<MMAShapeAttr>(
        WgmmaLayout::kRows, layout.columns * layout.slabs[1].copies,
        schedule.tile.k / kInstructions);
    Val lhs = describe(0, stage, row), rhs = describe(1, stage, column);
    WgmmaFenceAlignedOp::create(e);
    for (int64_t k = 0; k < kInstructions; ++k)
      for (auto [index, sum] : llvm::enumerate(sums)) {
        auto [copy, block] =
            std::ldiv(firstBlock + int64_t(index), layout.rowBlocks);
        sum = e.emit<WgmmaMmaAsyncOp>(
            sum.getType(), sum,
            complete(0, lhs, k,
                     copy * schedule.tile.m + block * WgmmaLayout::kRows),
            complete(1, rhs, k, 0), shape, getInputType(0), getInputType(1),
            kernel.traits.narrow == Narrow::Integer ? WGMMATypes::s32
                                                    : WGMMATypes::f32,
            adds || k ? WGMMAScaleOut::one : WGMMAScaleOut::zero,
            WGMMAScaleIn::one, WGMMAScaleIn::one,
            kernel.traits.isKMajor(0) ? MMALayout::row : MMALayout::col,
            kernel.traits.isKMajor(1) ? MMALayout::col : MMALayout::row,
            MMAIntOverflowAttr());
      }
    WgmmaGroupSyncAlignedOp::create(e);
  }

  /// The address field of a descriptor for a factor's tile from row or column
  /// `first`, in units of 16 bytes. In either order each one takes 128 bytes.
  Val describe(unsigned factor, Val stage, Val first) {
    Val tile =
        advance(ring.getTile(stage, factor), first * WgmmaLayout::kRowBytes);
    return (e.emit<LLVM::PtrToIntOp>(e.getI32Type(), tile) & 0x3ffff) >> 4;
  }

  /// The descriptor for the `k`th instruction, `first` rows further on:
  ///
  ///   62: swizzle | 32: to the next 8 rows | 16: to the next slab | address
  Val complete(unsigned factor, Val address, int64_t k, int64_t first) {
    const WgmmaLayout::Slabs &slabs = layout.slabs[factor];
    bool kMajor = kernel.traits.isKMajor(factor);
    int64_t offset = first * WgmmaLayout::kRowBytes +
                     k * (kMajor ? 32 : 16 * slabs.rowBytes);
    int64_t slabPitch = kMajor ? 1 : slabs.rows * slabs.rowBytes / 16;
    int64_t swizzle = 8 - llvm::Log2_64(slabs.rowBytes);
    Val low = address + (offset / 16 + (slabPitch << 16));
    Val high = e.i32(swizzle << 30 | slabs.rowBytes * 8 / 16);
    return e.emit<LLVM::BitcastOp>(e.getI64Type(), concat({low, high}));
  }
};
} // namespace

Vals bmm::runMainLoop(Gpu &gpu, const WgmmaLayout &layout, Ring &ring,
                      const Job &job, Slot start, Val row, Val column,
                      Meanwhile meanwhile) {
  return MainLoop{gpu, layout, ring, job, start, row, column, meanwhile}.run();
}
