//===- Control.cpp - Loops, roles and the turns of warps ------------------===//

#include "lib/Reference/gpu/Kernels.h"
#include "lib/Reference/gpu/Warp.h"

#include "llvm/ADT/TypeSwitch.h"
#include <deque>

namespace bmmjit::reference {

Warp::Warp(Cluster &cluster, Tables &tables, int64_t rank, int64_t number)
    : rank(rank), number(number), cluster(cluster), tables(tables),
      agent(cluster.addAgent()), products{cluster.addAgent()},
      copies{cluster.addAgent()}, stores{cluster.addAgent()},
      signals{cluster.addAgent()}, landed(copies.getLast()),
      awaitedPredecessor(!cluster.kernel.getTarget().starts_with("sm_90")) {
  int64_t maps = 0, pointers = 0;
  ArrayRef<int64_t> numbers = cluster.memory.launch.numbers;
  for (Value parameter : cluster.kernel.getBody()->getArguments())
    if (Type type = parameter.getType(); isa<IntegerType>(type))
      set(parameter, wrapTo(type, numbers.consume_front()));
    else
      set(parameter, isa<PointerType>(type) ? pointers++ : maps++);
  enter(*cluster.kernel.getBody());
}

bool Warp::run() {
  bool moved = false;
  for (Operation *op = next; op && !cluster.memory.hasFaulted(); op = next) {
    int64_t before = known.getTime(agent);
    moveBehind(op);
    if (!step(op)) {
      next = op;
      // It may have arrived at the barrier at which it waits.
      return moved || known.getTime(agent) > before;
    }
    moved = true;
    if (!next)
      exit();
  }
  return moved;
}

bool Warp::step(Operation *op) {
  auto attempt = [&](auto known) {
    if constexpr (std::is_void_v<decltype(execute(known))>)
      return execute(known), true;
    else
      return execute(known);
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case<scf::ForOp, scf::IfOp, scf::YieldOp, RoleOp, ElectOp, PositionOp,
            SyncOp, MeetOp, ClusterArriveOp, ClusterAwaitOp, AwaitPredecessorOp,
            InitBarriersOp, BarrierOp, ArriveOp, AwaitPhaseOp, IntegersOp,
            CutOp, ViewOp, LoadOp, RequestOp, StoreOp, HandOnOp, TakeOverOp,
            SharedOp, ReadOp, WriteOp, PutOp, GetOp, AnchorOp, TmaLoadOp,
            TmaStoreOp, AwaitStoresOp, CopyOp, CommitCopiesOp, AwaitCopiesOp,
            SettleOp, FetchOp, DeliverOp, SplatOp, IotaOp, MapOp, MaskOp,
            ReduceOp, ExtremeOp, SliceOp, JoinOp, DotOp, DotRowsOp, BeginOp,
            DotAsyncOp, WaitOp>(attempt)
      .Case<PinOp, ReceiveOp, TransposedOp>([&](auto) {
        return assign(op->getResults(), op->getOperands()), true;
      })
      .Case([&](PrefetchOp prefetch) {
        if (prefetch.getNear() && !awaitedPredecessor)
          fault(op) << "fills L1 before tile.await_predecessor";
        return true;
      })
      .Case<LoaderOp, TmaPrefetchOp>([](auto) { return true; })
      .Default([&](auto) { return compute(op), true; });
}

void Warp::assign(ValueRange targets, ValueRange sources) {
  auto data =
      llvm::map_to_vector(sources, [&](Value v) { return values.at(v); });
  for (auto [target, datum] : llvm::zip(targets, data))
    values[target] = std::move(datum);
}

void Warp::compute(Operation *op) {
  ScalarFunction &function = tables.functions[op];
  if (!function)
    function = getScalarFunction(op);
  std::array<Scalar, 3> operands{};
  for (auto [scalar, operand] : llvm::zip(operands, op->getOperands()))
    scalar = values.at(operand).scalar;
  if (isa<arith::DivUIOp, arith::RemUIOp>(op) && !operands[1].integer) {
    fault(op) << "divides by zero";
    return;
  }
  Value result = op->getResult(0);
  values[result] = {fitTo(result.getType(), std::apply(function, operands)),
                    nullptr};
}

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

void Warp::moveBehind(Operation *op) {
  while (!op->getNextNode() && isa<ElectOp>(op->getParentOp()))
    op = op->getParentOp();
  next = op->getNextNode();
}

void Warp::enter(Block &block) {
  if (!block.empty())
    next = &block.front();
  else if (!isa<ElectOp>(block.getParentOp()))
    next = nullptr;
}

void Warp::iterate(scf::ForOp loop, int64_t index, ValueRange carried) {
  if (index >= get(loop.getUpperBound())) {
    assign(loop.getResults(), carried);
    return moveBehind(loop);
  }
  assign(loop.getRegionIterArgs(), carried);
  set(loop.getInductionVar(), index);
  enter(*loop.getBody());
}

void Warp::execute(scf::ForOp op) {
  if (get(op.getStep()) < 1 &&
      get(op.getLowerBound()) < get(op.getUpperBound()))
    fault(op) << "never ends";
  iterate(op, get(op.getLowerBound()), op.getInitArgs());
}

void Warp::execute(scf::IfOp op) {
  if (Block *side = get(op.getCondition()) ? op.thenBlock() : op.elseBlock())
    enter(*side);
}

void Warp::execute(scf::YieldOp op) {
  if (auto loop = dyn_cast<scf::ForOp>(op->getParentOp()))
    return iterate(loop, get(loop.getInductionVar()) + get(loop.getStep()),
                   op.getOperands());
  assign(op->getParentOp()->getResults(), op.getOperands());
  moveBehind(op->getParentOp());
}

void Warp::execute(RoleOp op) {
  if (number < op.getFirstWarp() + int64_t(op.getWarps()))
    enter(*op.getBody());
}

void Warp::execute(ElectOp op) {
  if (number == int64_t(op.getWarp()))
    enter(*op.getBody());
}

void Warp::execute(PositionOp op) {
  int64_t clusters = cluster.memory.launch.blocks / std::ssize(cluster.blocks);
  set(op,
      std::array{number, rank, cluster.number, clusters}[size_t(op.getKind())]);
}

void Warp::exit() {
  ThreadBlock &block = getBlock();
  if (clusterPhase == cluster.barrier.phase)
    --cluster.barrier.arrived;
  for (Barrier *barrier : {&block.numbered[0], &cluster.barrier}) {
    --barrier->members;
    barrier->update();
  }
  block.atExit.learn(known);
  if (!--block.warps)
    cluster.checkExit(rank);
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

static void reportDeadlock(Cluster &cluster, const std::deque<Warp> &warps) {
  InFlightDiagnostic error = cluster.memory.fault(cluster.kernel);
  error << "deadlocks in cluster " << cluster.number;
  DenseSet<Operation *> shown;
  for (const Warp &warp : warps)
    if (warp.next && shown.insert(warp.next).second)
      error.attachNote(warp.next->getLoc())
          << "warp " << warp.number << " of block " << warp.rank
          << " waits here";
}

static void run(Cluster &cluster, Tables &tables) {
  std::deque<Warp> warps;
  for (uint64_t rank = 0; rank < cluster.kernel.getCluster(); ++rank)
    for (uint64_t number = 0; number < cluster.kernel.getWarps(); ++number)
      warps.emplace_back(cluster, tables, rank, number);
  while (llvm::any_of(warps, std::mem_fn(&Warp::next)) &&
         !cluster.memory.hasFaulted()) {
    if (!llvm::count_if(warps, std::mem_fn(&Warp::run)))
      return reportDeadlock(cluster, warps);
    cluster.forget([&](Stamp stamp) {
      return llvm::all_of(warps, [&](const Warp &warp) {
        return !warp.next || warp.known.knows(stamp);
      });
    });
  }
}

/// A block may wait only for an earlier one, so clusters run one by one.
LogicalResult interpret(KernelOp kernel, const Launch &launch) {
  GlobalMemory memory(launch);
  Tables tables;
  auto size = int64_t(kernel.getCluster());
  if (launch.blocks % size)
    return kernel.emitOpError("is launched with a part of a cluster");
  for (int64_t number = 0; number < launch.blocks / size; ++number) {
    Cluster cluster(kernel, memory, number);
    run(cluster, tables);
    if (memory.hasFaulted())
      return failure();
  }
  for (Operation *op : llvm::make_second_range(memory.raised))
    memory.fault(op) << "raises a flag that no warp takes over";
  return failure(memory.hasFaulted());
}

} // namespace bmmjit::reference
