//===- Readers.cpp - Products of one row that join their readers ----------===//

#include "passes/schedule/Readers.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/schedule/Merger.h"
#include "passes/schedule/Scheduler.h"
#include "llvm/ADT/MapVector.h"

#include <deque>
#include <set>

using namespace mlir;
using namespace mlir::bmm;

/// They keep the joined op within a kernel's registers and parameters.
constexpr size_t kMaxLoops = 4, kMaxOperands = 12, kMaxOps = 128;

static bool isSmall(FusedOp op) {
  return !op.getSchedule() && op.getNumLoops() <= kMaxLoops &&
         op.getNumOperands() <= kMaxOperands &&
         op.getBody()->getOperations().size() <= kMaxOps &&
         llvm::none_of(*op.getBody(),
                       llvm::IsaPred<AcrossOp, DotOp, LookupOp>) &&
         llvm::all_of(op.getStaticSizes(), [](int64_t n) { return n > 1; }) &&
         llvm::all_of(op.getLoopMaps(), [](AffineMap map) {
           return llvm::none_of(map.getResults(),
                                llvm::IsaPred<AffineBinaryOpExpr>);
         });
}

/// Whether `op` has only columns and a sum, and takes its weights as they are.
static bool isOneRow(FusedOp op) {
  if (!op.isProduct() || op.getParts() || op.getEnds() || op.getUpdated() ||
      !isSmall(op) || !op.findSummedLoop() ||
      op.getRegionLoops().count() + 1 != op.getNumLoops())
    return false;
  unsigned factors = op.getFactors().size();
  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (unsigned index : llvm::seq<unsigned>(factors + op.getModifiers().size()))
    for (llvm::SmallBitVector columns = op.getRegionLoops();
         unsigned loop : columns.set_bits())
      if (maps[index].getNumSymbols() ||
          maps[index].isFunctionOfDim(loop) != (index && index < factors))
        return false;
  if (op.getPrologue().empty())
    return true;
  Block &prologue = op.getPrologue().front();
  return llvm::equal(prologue.getTerminator()->getOperands().drop_front(),
                     prologue.getArguments().slice(1, factors - 1));
}

namespace {
/// The op that alone reads one result of a product, and which columns it reads.
class Reader {
public:
  Reader(OpResult result, ShapeAnalysis &shapes)
      : product(cast<FusedOp>(result.getOwner())), shapes(shapes),
        b(product.getLoc(), product.getContext()), result(result),
        element(product.getBody()->getTerminator()->getOperand(
            result.getResultNumber())),
        k(*product.findSummedLoop()) {}

  bool match() {
    SmallVector<OpOperand *> uses;
    collectReads(result, uses);
    llvm::SmallBitVector sums = getSourceArguments(element);
    sums.resize(product.getNumSums());
    if (uses.empty() || sums.count() != 1)
      return false;
    sum = sums.find_first();
    op = dyn_cast<FusedOp>(uses[0]->getOwner());
    return op && op->getBlock() == product->getBlock() &&
           op.getFactors().empty() && isSmall(op) &&
           op.getRegionLoops().all() &&
           llvm::all_of(uses, [&](OpOperand *use) { return addRead(*use); }) &&
           findColumns();
  }

  /// Makes the op that does the work of both, in a block of its own.
  FusedOp join() {
    b.setLoc(b.getFusedLoc({product.getLoc(), op.getLoc()}));
    b.setInsertionPointToEnd(&scratch);
    SmallVector<AffineMap> given = product.getLoopMaps();
    auto take = [&](SmallVectorImpl<Value> &list, unsigned number,
                    int64_t first = 0) {
      std::tie(list.emplace_back(), maps.emplace_back()) =
          cut(product.getOperand(number), given[number], first);
    };
    SmallVector<Value> factors, modifiers;
    take(factors, 0);
    for (int64_t first : columns)
      take(factors, 1 + sum, first);
    for (OpOperand &use : product.getModifiersMutable())
      take(modifiers, use.getOperandNumber());

    Region body;
    buildEpilogue(body);
    for (AffineMap map : llvm::drop_begin(ownMaps, op.getNumOperands()))
      maps.push_back(extend(map));
    joined = FusedOp::create(b, op.getResultTypes(), factors, modifiers, inputs,
                             maps);
    joined.setPrecision(product.getPrecision());
    joined.getRegion().takeBody(body);
    if (!product.getPrologue().empty())
      buildPrologue();
    (void)shapes.visit(joined);
    return joined;
  }

  void commit() {
    op->getBlock()->getOperations().splice(op->getIterator(),
                                           scratch.getOperations());
    for (auto [old, own] : llvm::zip(op.getResults(), joined.getResults()))
      shapes.replace(old, own);
    op.erase();
  }

  FusedOp op;
  /// Which of the product's sums the result is computed from.
  unsigned sum = 0;

private:
  /// Operand `use` reads the column `offset`, plus `strides` times the loops.
  struct Read {
    int64_t offset;
    SmallVector<int64_t> strides;
  };

  bool addRead(OpOperand &use) {
    Layout layout = shapes.getLayout(use.get());
    if (use.getOwner() != op || layout.buffer != result ||
        !getConstant(layout.offset))
      return false;
    AffineMap map = op.getLoopMaps()[use.getOperandNumber()];
    Read read{*getConstant(layout.offset),
              SmallVector<int64_t>(op.getNumLoops())};
    for (auto [index, stride] : llvm::zip(map.getResults(), layout.strides))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        read.strides[loop.getPosition()] = getConstant(stride).value_or(-1);
    reads[use.getOperandNumber()] = read;
    return !map.getNumSymbols() && *llvm::min_element(read.strides) >= 0;
  }

  /// All reads must go alike along all loops but the `fan`, and no column may
  /// be computed twice.
  bool findColumns() {
    sizes = op.getStaticSizes();
    ownMaps = op.getLoopMaps();
    strides = reads.front().second.strides;
    for (const Read &read : llvm::make_second_range(reads))
      for (auto [loop, own, first] : llvm::enumerate(read.strides, strides))
        if ((own != first || own == 0) &&
            (std::exchange(fan, loop).value_or(loop) != loop ||
             sizes[loop] > kMaxProducts))
          return false;
    for (const Read &read : llvm::make_second_range(reads))
      llvm::copy(listColumns(read), std::inserter(columns, columns.end()));
    int64_t taken = std::ssize(columns);
    for (size_t loop : llvm::seq(sizes.size()))
      if (loop != fan)
        taken *= sizes[order.emplace_back(loop)];
    llvm::sort(order,
               [&](size_t x, size_t y) { return strides[x] > strides[y]; });
    return std::ssize(columns) <= kMaxProducts &&
           taken <= getTensorType(result).getNumElements() &&
           llvm::all_of(columns, [&](int64_t first) {
             return divide(first).has_value();
           });
  }

  /// A dimension, into which a loop of the product is cut, and the part of it
  /// that a loop of the reader goes through.
  struct Stretch {
    int64_t size, offset, length;
    AffineExpr index;
  };
  using Stretches = DenseMap<AffineExpr, SmallVector<Stretch>>;

  /// Those of each loop of columns, if no read from `first` on crosses the end
  /// of one.
  std::optional<Stretches> divide(int64_t first) {
    Stretches all;
    const size_t *next = order.begin();
    int64_t bound = getTensorType(result).getNumElements();
    AffineMap map =
        product
            .getLoopMaps()[product.getNumOperands() + result.getResultNumber()];
    for (auto [loop, size] :
         llvm::zip(map.getResults(), getTensorType(result).getShape())) {
      int64_t pitch = bound / size;
      auto add = [&](int64_t stride, int64_t length, AffineExpr index) {
        Stretch stretch{bound / stride, first % bound / stride, length, index};
        all[loop].push_back(stretch);
        return std::exchange(bound, stride) % stride == 0 &&
               stretch.offset + length <= stretch.size;
      };
      for (; next != order.end() && strides[*next] >= pitch; ++next)
        if (!add(strides[*next], sizes[*next], b.getAffineDimExpr(*next)))
          return std::nullopt;
      if (!add(pitch, 1, b.getAffineConstantExpr(0)))
        return std::nullopt;
    }
    return all;
  }

  /// Where `read` starts, in each iteration of the fan that matters to it.
  SmallVector<int64_t> listColumns(const Read &read) const {
    SmallVector<int64_t> list = {read.offset};
    while (fan && read.strides[*fan] && std::ssize(list) < sizes[*fan])
      list.push_back(list.back() + read.strides[*fan]);
    return list;
  }

  /// The joined op has the reader's loops, and then the summed one.
  AffineMap extend(AffineMap map) const {
    return AffineMap::get(sizes.size() + 1, map.getNumSymbols(),
                          map.getResults(), map.getContext());
  }

  /// The view, and its map, that has the columns of an operand of the product
  /// which are read from `first` on.
  std::pair<Value, AffineMap> cut(Value tensor, AffineMap map, int64_t first) {
    AffineExpr zero = b.getAffineConstantExpr(0);
    Stretches stretches = *divide(first);
    stretches[zero] = {{1, 0, 1, zero}};
    int64_t depth = product.getStaticSizes()[k];
    stretches[b.getAffineDimExpr(k)] = {
        {depth, 0, depth, b.getAffineDimExpr(sizes.size())}};
    Extents whole, offsets, lengths, indices;
    for (AffineExpr loop : map.getResults())
      for (auto [size, offset, length, index] : stretches[loop]) {
        whole.push_back(zero + size);
        offsets.push_back(zero + offset);
        lengths.push_back(zero + length);
        indices.push_back(index);
      }
    return {shapes.slice(b, shapes.reshape(b, tensor, whole), offsets,
                         SmallVector<int64_t>(whole.size(), 1), lengths,
                         getShape(lengths)),
            AffineMap::get(sizes.size() + 1, 0, indices, b.getContext())};
  }

  void buildEpilogue(Region &region) {
    OpBuilder scalar(b.getContext());
    Block *body = scalar.createBlock(&region), *before = product.getBody();
    auto addInput = [&](std::pair<Value, AffineMap> input) {
      inputs.push_back(input.first);
      maps.push_back(input.second);
      return body->addArgument(
          getArgumentType(getElementTypeOrSelf(input.first),
                          input.second.getNumSymbols()),
          b.getLoc());
    };
    DenseMap<int64_t, Value> values;
    for (int64_t first : columns)
      values[first] =
          body->addArgument(before->getArgument(sum).getType(), b.getLoc());
    llvm::SmallBitVector needed = getSourceArguments(element);
    for (int64_t first : columns) {
      IRMapping known;
      known.map(before->getArgument(sum), values[first]);
      for (auto [use, argument] :
           llvm::zip(product.getInputsMutable(),
                     before->getArguments().drop_front(product.getNumSums())))
        if (needed[argument.getArgNumber()])
          known.map(argument,
                    addInput(cut(use.get(),
                                 product.getLoopMaps()[use.getOperandNumber()],
                                 first)));
      values[first] = cloneScalars(scalar, element, known)[0];
    }

    Value counter;
    if (fan)
      counter = addInput(
          {shapes.countAlong(b, b.getAffineConstantExpr(0),
                             b.getAffineConstantExpr(sizes[*fan]), 0, 1),
           AffineMap::get(sizes.size() + 1, 0, b.getAffineDimExpr(*fan))});
    auto choose = [&](const Read &read) {
      Value chosen;
      for (auto [number, first] : llvm::enumerate(listColumns(read)))
        chosen =
            !chosen
                ? values[first]
                : arith::SelectOp::create(
                      scalar, b.getLoc(),
                      arith::CmpIOp::create(
                          scalar, b.getLoc(), arith::CmpIPredicate::eq, counter,
                          arith::ConstantIntOp::create(scalar, b.getLoc(),
                                                       int64_t(number), 64)),
                      values[first], chosen);
      return chosen;
    };
    IRMapping known;
    for (auto [number, operand] : llvm::enumerate(op.getOperands()))
      known.map(op.getBody()->getArgument(number),
                reads.contains(number)
                    ? choose(reads[number])
                    : addInput({operand, extend(ownMaps[number])}));
    for (Operation &inner : *op.getBody())
      scalar.clone(inner, known);
  }

  void buildPrologue() {
    IRMapping known;
    product.getPrologue().cloneInto(&joined.getPrologue(), known);
    Block &prologue = joined.getPrologue().front();
    Operation *yield = prologue.getTerminator();
    Type type = prologue.getArgument(1).getType();
    yield->eraseOperands(1, product.getNumSums());
    prologue.eraseArguments(1, product.getNumSums());
    for (unsigned number : llvm::seq<unsigned>(1, columns.size() + 1))
      yield->insertOperands(number,
                            prologue.insertArgument(number, type, b.getLoc()));
    for (AcrossOp across : prologue.getOps<AcrossOp>())
      across.setLoops({std::ssize(sizes)});
  }

  FusedOp product, joined;
  ShapeAnalysis &shapes;
  ImplicitLocOpBuilder b;
  /// The product's result, and the scalar that it is.
  OpResult result;
  Value element;
  /// The product's summed loop.
  unsigned k;
  /// By the numbers of the reader's operands.
  llvm::MapVector<unsigned, Read> reads;
  SmallVector<AffineMap> ownMaps;
  /// For each of the reader's loops.
  SmallVector<int64_t> sizes, strides;
  /// The loop along which the reads differ, and the others by falling stride.
  std::optional<size_t> fan;
  SmallVector<size_t> order;
  /// The first column of each sibling.
  std::set<int64_t> columns;
  Block scratch;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
};
} // namespace

/// Gives `op` its fastest schedule that reads each weight once, and returns the
/// time.
static double schedule(FusedOp op, ShapeAnalysis &shapes,
                       const Target &target) {
  op.setScheduleAttr(ScheduleAttr::get(op.getContext(), {Family::Stream}));
  Scheduler scheduler(op, shapes, target);
  AffineExpr rows = along(scheduler.getProblem().sizes, Axis::M);
  for (const auto &[schedule, time] : scheduler.rank())
    if (schedule.family == Family::Stream && schedule.split == 1 &&
        schedule.repack == Repack::None && rows == schedule.tile.m) {
      op.setScheduleAttr(ScheduleAttr::get(op.getContext(), schedule));
      return time;
    }
  return INFINITY;
}

static void join(FusedOp product, ShapeAnalysis &shapes, const Target &target) {
  std::deque<Reader> readers;
  for (OpResult result : product.getResults()) {
    Reader &last = readers.emplace_back(result, shapes);
    if (!last.match() ||
        llvm::any_of(llvm::drop_end(readers), [&](const Reader &other) {
          return other.op == last.op || other.sum == last.sum;
        }))
      return;
  }
  SmallVector<Candidate> alone = Scheduler(product, shapes, target).rank();
  if (alone.empty())
    return;
  // Each reader costs a launch at least, and the joined ops may share theirs.
  double apart = alone[0].microseconds, together = getLaunchTime();
  for (Reader &reader : readers) {
    apart += getLaunchTime();
    together += schedule(reader.join(), shapes, target) - getLaunchTime();
  }
  if (together > apart)
    return;
  for (Reader &reader : readers)
    reader.commit();
  eraseWithViews(product);
}

LogicalResult bmm::joinReaders(func::FuncOp function, const Target &target) {
  if (function.isExternal())
    return success();
  auto products = llvm::filter_to_vector(function.getOps<FusedOp>(), isOneRow);
  ShapeAnalysis shapes(function);
  if (!products.empty() && failed(shapes.run()))
    return failure();
  for (FusedOp product : products)
    join(product, shapes, target);
  return success();
}
