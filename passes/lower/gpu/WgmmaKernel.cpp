//===- WgmmaKernel.cpp - The warp-specialised Hopper kernel ---------------===//
//
// A block stays on its multiprocessor and walks over tiles. One producer thread
// fills a ring of stages by TMA, running ahead across tiles. One or two
// consumer warpgroups multiply the stages: together on one tile or, in
// ping-pong, each on its own, so that one's epilogue hides behind the other's
// main loop.
//
//===----------------------------------------------------------------------===//

#include "passes/lower/Families.h"
#include "passes/lower/gpu/ClusterSum.h"
#include "passes/lower/gpu/RegisterLhs.h"
#include "passes/lower/gpu/Relay.h"
#include "passes/lower/gpu/WarpTile.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

using Narrow = KernelTraits::Narrow;

namespace {
/// A place in the ring. `phase` flips on each lap.
struct Slot {
  Val stage, phase;

  Slot next(int64_t stages) const {
    Val wraps = equal(stage, stages - 1);
    return {select(wraps, stage.like(0), stage + 1),
            select(wraps, phase ^ 1, phase)};
  }

  Slot skip(Val steps, int64_t stages) const {
    Val total = stage + steps;
    return {total % stages, phase ^ (total / stages & 1)};
  }
};

class WgmmaKernel {
public:
  explicit WgmmaKernel(Kernel &kernel)
      : kernel(kernel), e(kernel.e), schedule(kernel.schedule),
        layout(kernel.traits, schedule), gpu(kernel, layout, 1), order(gpu),
        sharers(schedule.cluster.m * schedule.cluster.n) {}

  void emit() {
    Val producerWarp = e.i32(layout.consumers * 4);
    e.when(equal(gpu.warp, producerWarp),
           [&] { e.when(gpu.elect(), [&] { setUp(); }); });
    if (sharers > 1) {
      gpu.arriveAtCluster();
      gpu.awaitCluster();
    } else {
      gpu.syncBlock();
    }

    e.branch(
        gpu.warp < producerWarp,
        [&] {
          moveRegisters(232, NVVM::SetMaxRegisterAction::increase);
          consume();
          return Vals();
        },
        [&] {
          moveRegisters(40, NVVM::SetMaxRegisterAction::decrease);
          e.when(equal(gpu.warp, producerWarp),
                 [&] { e.when(gpu.elect(), [&] { produce(); }); });
          return Vals();
        });
  }

private:
  /// The named barriers of ping-pong's two turns, and of all consumers.
  static constexpr int64_t kTurnBarrier = 1, kConsumerBarrier = 3;
  /// The instructions of a step, for each block of rows.
  static constexpr int64_t kInstructions = 4;

  //===--------------------------------------------------------------------===//
  // The ring
  //===--------------------------------------------------------------------===//

  /// A stage's *full* barrier counts the bytes that have landed in it, and its
  /// *empty* barrier the warps, of all sharing blocks, that are done with it.
  Val full(Val stage) {
    return advance(gpu.shared, stage * 8 + layout.barrierOffset);
  }
  Val empty(Val stage) { return full(stage + schedule.stages); }

  Val getTile(Val stage, unsigned factor) {
    return advance(
        gpu.shared,
        stage * layout.stageBytes +
            (factor ? layout.slabs[0].getBytes() * layout.slabs[0].copies : 0));
  }

  void await(Val barrier, Val phase) {
    constexpr int64_t kSuspendNanoseconds = 10'000'000;
    NVVM::MBarrierTryWaitParityOp::create(e, barrier, phase,
                                          e.i32(kSuspendNanoseconds));
  }

  void setUp() {
    for (Val map : kernel.tensorMaps)
      NVVM::PrefetchOp::create(e, {}, {}, map, Value(), /*tensormap=*/true);
    int64_t readers = 4 * schedule.workers.volume() * sharers;
    for (int64_t stage = 0; stage < schedule.stages; ++stage) {
      NVVM::MBarrierInitOp::create(e, full(e.i32(stage)), e.i32(1), Value());
      NVVM::MBarrierInitOp::create(e, empty(e.i32(stage)), e.i32(readers),
                                   Value());
    }
    NVVM::FenceMbarrierInitOp::create(e);
  }

  void release(Val stage) {
    e.when(gpu.lane < sharers, [&] {
      if (sharers == 1)
        NVVM::MBarrierArriveOp::create(e, Type(), empty(stage), Value());
      else
        NVVM::MBarrierArriveOp::create(
            e, Type(), gpu.inBlock(gpu.lane, empty(stage)), Value());
    });
  }

  void moveRegisters(uint32_t count, NVVM::SetMaxRegisterAction action) {
    if (layout.movesRegisters)
      NVVM::SetMaxRegisterOp::create(e, count, action);
  }

  //===--------------------------------------------------------------------===//
  // The producer
  //===--------------------------------------------------------------------===//

  void produce() {
    // The first tile's place is worked out while the kernel before still runs.
    auto carry = [&](Vals slot, Val number) {
      Job job = order.getJob(number);
      slot.push_back(job.steps);
      slot.append(job.origin);
      return slot;
    };
    Vals initial = carry({e.i32(0), e.i32(1)}, gpu.cluster);

    gpu.awaitPredecessor();
    Val stride = gpu.countClusters();
    e.loop(gpu.cluster, order.end, stride, initial,
           [&](Val tile, Vals carried) {
             Coord origin(Vals(llvm::drop_begin(carried, 3)));
             Vals next = e.loop(
                 0, carried[2], 1, ArrayRef(carried).take_front(2),
                 [&](Val step, Vals at) {
                   Slot slot{at[0], at[1]};
                   await(empty(slot.stage), slot.phase);
                   NVVM::MBarrierArriveExpectTxOp::create(
                       e, Type(), full(slot.stage), e.i32(layout.stageBytes),
                       NVVM::MemScopeKind::CTA, /*relaxed=*/false, Value());
                   for (unsigned factor : {0, 1})
                     loadTile(factor, slot.stage,
                              origin.moved(Axis::K, step * schedule.tile.k));
                   slot = slot.next(schedule.stages);
                   return Vals{slot.stage, slot.phase};
                 });
             return carry(next, min(tile + stride, order.end - 1));
           });
  }

  void loadTile(unsigned factor, Val stage, const Coord &origin) {
    const WgmmaLayout::Slabs &slabs = layout.slabs[factor];
    Axis inner = getFreeAxis(factor), outer = Axis::K;
    if (kernel.traits.isKMajor(factor))
      std::swap(inner, outer);
    // Ranks count down the cluster's columns. A row of blocks shares the lhs.
    int64_t height = schedule.cluster.m, pitch = factor ? 1 : height;
    Val place = gpu.rank / pitch % slabs.sharers;
    int64_t peers = 0;
    for (int64_t peer = 0; peer < slabs.sharers; ++peer)
      peers |= 1 << (peer * pitch);
    Val mask = (e.i32(peers) << (gpu.rank - place * pitch)).to(e.getI16Type());
    Val row = place * (slabs.rows / slabs.sharers);
    // A split's factors are read once, and should not push its parts out of L2.
    Value hint = kernel.op.getPartial() ? gpu.getEvictFirstPolicy() : Value();

    for (int64_t box = 0; box < slabs.copies * slabs.count; ++box) {
      auto [copy, slab] = std::ldiv(box, slabs.count);
      Val to = advance(getTile(stage, factor),
                       (row + box * slabs.rows) * slabs.rowBytes);
      Coord from =
          origin.moved(outer, row).moved(inner, slab * slabs.rowBytes / 2);
      NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
          e,
          e.emit<LLVM::AddrSpaceCastOp>(e.getType<LLVM::LLVMPointerType>(7),
                                        to),
          kernel.tensorMaps[factor * layout.slabs[0].copies + copy],
          getBoxCoordinates(kernel.factors[factor], from, inner, outer),
          full(stage), ValueRange(), slabs.sharers > 1 ? Value(mask) : Value(),
          hint, NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false,
          NVVM::CTAGroupKindAttr(), Value());
    }
  }

  //===--------------------------------------------------------------------===//
  // The consumers
  //===--------------------------------------------------------------------===//

  void consume() {
    Val group = gpu.warp / 4, worker = schedule.pingpong ? e.i32(0) : group;
    Val row =
        worker % schedule.workers.m * (layout.rowBlocks * WgmmaLayout::kRows);
    Val column = worker / schedule.workers.m * layout.columns;
    WarpTile tile(gpu, layout.chunks, row + gpu.warp % 4 * 16, column,
                  layout.rowBlocks, WgmmaLayout::kRows, layout.columns);
    Slot start{e.i32(0), e.i32(0)};
    gpu.awaitPredecessor();

    if (schedule.cluster.k > 1) {
      Job job = order.getJob(gpu.cluster);
      prefetchInputs(job.origin);
      Vals sums = multiply(job, start, row, column, [] {});
      gpu.syncGroup(e.i32(kConsumerBarrier), layout.consumers * kWarpgroupSize);
      return finishInCluster(gpu, {tile.layout, sums}, job.origin,
                             layout.consumers * kWarpgroupSize);
    }

    Val stride = gpu.countClusters(), first = gpu.cluster;
    int64_t turns = schedule.pingpong ? 2 : 1;
    if (schedule.pingpong) {
      first = first + group * stride;
      start =
          start.skip(group * order.getJob(gpu.cluster).steps, schedule.stages);
    }
    e.loop(
        first, order.end, stride * turns, {start.stage, start.phase, e.i32(0)},
        [&](Val number, Vals carried) {
          Slot slot{carried[0], carried[1]};
          Job job = order.getJob(number);
          prefetchInputs(job.origin);
          Epilogue epilogue(kernel, tile.layout, job.origin);
          if (schedule.pingpong)
            e.when(number > gpu.cluster, [&] {
              gpu.syncGroup(group + kTurnBarrier, 2 * kWarpgroupSize);
            });
          Vals sums = multiply(job, slot, row, column, [&] {
            if (schedule.pingpong)
              e.when(number + stride < order.end, [&] {
                NVVM::BarrierArriveOp::create(e, (group ^ 1) + kTurnBarrier,
                                              e.i32(2 * kWarpgroupSize));
              });
          });
          StagingSink sink(gpu, tile, advance(gpu.shared, layout.stagingOffset),
                           carried[2]);
          Relay(gpu, layout).end(job, sums, [&] { epilogue.run(sums, sink); });
          slot = slot.skip(job.steps * turns, schedule.stages);
          Val stored = carried[2] + 1;
          return Vals{slot.stage, slot.phase,
                      job.suspends ? select(job.suspends, carried[2], stored)
                                   : stored};
        });

    StagingSink::drain(gpu, layout.chunks);
    // Peers arrive at this block's barriers, which must outlive that.
    if (sharers > 1) {
      gpu.arriveAtCluster();
      gpu.awaitCluster();
    }
  }

  /// Brings the tile's part of each input into L2 while the main loop runs.
  void prefetchInputs(const Coord &origin) {
    int64_t threads = schedule.workers.volume() * kWarpgroupSize;
    for (auto [input, traits] :
         llvm::zip(kernel.inputs, kernel.traits.inputs)) {
      if (!traits.unit)
        continue;
      bool alongN = traits.unit == Axis::N;
      Axis across = alongN ? Axis::M : Axis::N;
      int64_t length = alongN ? schedule.tile.n : schedule.tile.m;
      int64_t rows = !input.follows(across)
                         ? 1
                         : schedule.tile.m * schedule.tile.n / length;
      int64_t line = 128 / traits.bytes,
              lines = llvm::divideCeilSigned(length, line);
      e.loop(gpu.thread % threads, e.i32(rows * lines), threads,
             [&](Val index) {
               Coord at = origin.moved(across, index / lines)
                              .moved(*traits.unit, index % lines * line);
               for (Axis axis : {Axis::M, Axis::N})
                 along(at, axis) = min(along(at, axis), kernel.size(axis) - 1);
               gpu.prefetch(input.getAddress(at));
             });
    }
  }

  /// The main loop, for the part of the tile from (`row`, `column`). `issued`
  /// is called when all its instructions are under way. Returns the runs of
  /// sums.
  Vals multiply(const Job &job, Slot start, Val row, Val column,
                function_ref<void()> issued) {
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
    Vals sums =
        kernel.traits.narrow == Narrow::Float
            ? multiplyStepwise(job, start, row, column, initial, issued)
        : layout.convertsLhs
            ? multiplyConverted(job, start, row, column, initial, issued)
            : multiplyInPlace(job, start, row, column, initial, issued);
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

  /// The scalars of `blocks`, after a wait. That does not name them, so they
  /// are pinned below it.
  Vals unpack(ArrayRef<Val> blocks) {
    Vals sums;
    for (Val block : blocks)
      for (int64_t i = 0; i < layout.accumulators / std::ssize(blocks); ++i)
        sums.push_back(pin(e.emit<LLVM::ExtractValueOp>(block, i))[0]);
    return sums;
  }

  Vals multiplyInPlace(const Job &job, Slot start, Val row, Val column,
                       Vals blocks, function_ref<void()> issued) {
    size_t count = blocks.size();
    blocks.append({start.stage, start.stage, start.phase});
    Vals done = e.loop(0, job.steps, 1, blocks, [&](Val step, Vals sums) {
      Val phase = sums.pop_back_val(), stage = sums.pop_back_val();
      Val previous = sums.pop_back_val();
      await(full(stage), phase);
      multiplyStage(stage, row, column, sums, /*adds=*/true);
      // This step stays in flight; the one before it is done with its stage.
      NVVM::WgmmaWaitGroupSyncOp::create(e, 1);
      e.when(step > 0, [&] { release(previous); });
      Slot next = Slot{stage, phase}.next(schedule.stages);
      sums.append({stage, next.stage, next.phase});
      return sums;
    });
    issued();
    NVVM::WgmmaWaitGroupSyncOp::create(e, 0);
    release(done[count]);
    return unpack(ArrayRef(done).take_front(count));
  }

  /// fp8 instructions keep too few bits of a long sum, so each step starts from
  /// zero, and is added to the sums in f32.
  Vals multiplyStepwise(const Job &job, Slot start, Val row, Val column,
                        const Vals &blocks, function_ref<void()> issued) {
    Vals initial(layout.accumulators, e.zero(e.getF32Type()));
    initial.append({start.stage, start.phase});
    Vals done = e.loop(0, job.steps, 1, initial, [&](Val, Vals sums) {
      Val phase = sums.pop_back_val(), stage = sums.pop_back_val();
      Vals parts(blocks.size(), e.emit<LLVM::UndefOp>(blocks[0].getType()));
      await(full(stage), phase);
      multiplyStage(stage, row, column, parts, /*adds=*/false);
      NVVM::WgmmaWaitGroupSyncOp::create(e, 0);
      release(stage);
      for (auto [sum, part] : llvm::zip(sums, unpack(parts)))
        sum = sum + part;
      Slot next = Slot{stage, phase}.next(schedule.stages);
      sums.append({next.stage, next.phase});
      return sums;
    });
    issued();
    done.pop_back_n(2);
    return done;
  }

  /// The lhs's registers are in use until a step is done, so no step stays in
  /// flight. The other warpgroup fills the gap.
  Vals multiplyConverted(const Job &job, Slot start, Val row, Val column,
                         Vals blocks, function_ref<void()> issued) {
    RegisterLhs lhs(gpu, layout, job.origin, row);
    blocks.append({start.stage, start.phase});
    Vals done = e.loop(0, job.steps, 1, blocks, [&](Val step, Vals sums) {
      Val phase = sums.pop_back_val(), stage = sums.pop_back_val();
      await(full(stage), phase);
      lhs.load(getTile(stage, 0), step);
      Val rhs = describe(1, stage, column);
      NVVM::WgmmaFenceAlignedOp::create(e);
      for (int64_t k = 0; k < kInstructions; ++k)
        for (auto [block, sum] : llvm::enumerate(sums))
          sum = lhs.multiply(int64_t(block), k, sum, complete(1, rhs, k, 0));
      NVVM::WgmmaGroupSyncAlignedOp::create(e);
      NVVM::WgmmaWaitGroupSyncOp::create(e, 0);
      release(stage);
      Slot next = Slot{stage, phase}.next(schedule.stages);
      sums.append({next.stage, next.phase});
      return sums;
    });
    issued();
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

  void multiplyStage(Val stage, Val row, Val column, MutableArrayRef<Val> sums,
                     bool adds) {
    using namespace NVVM;
    auto shape = e.getAttr<MMAShapeAttr>(
        WgmmaLayout::kRows, layout.columns * layout.slabs[1].copies,
        schedule.tile.k / kInstructions);
    Val lhs = describe(0, stage, row), rhs = describe(1, stage, column);
    WgmmaFenceAlignedOp::create(e);
    for (int64_t k = 0; k < kInstructions; ++k)
      for (auto [index, sum] : llvm::enumerate(sums)) {
        auto [copy, block] = std::ldiv(int64_t(index), layout.rowBlocks);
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
    Val tile = advance(getTile(stage, factor), first * WgmmaLayout::kRowBytes);
    return (e.emit<LLVM::PtrToIntOp>(e.getI32Type(), tile) & 0x3ffff) >> 4;
  }

  /// The descriptor for the `k`th instruction, `first` rows further on:
  ///
  ///   | 62: swizzle | 32: to the next 8 rows | 16: to the next slab | address
  ///   |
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

  Kernel &kernel;
  Emitter &e;
  const Schedule &schedule;
  WgmmaLayout layout;
  Gpu gpu;
  TileOrder order;
  /// The blocks that fill each other's stages.
  int64_t sharers;
};

} // namespace

void bmm::emitWgmmaKernel(Kernel &kernel) { WgmmaKernel(kernel).emit(); }
