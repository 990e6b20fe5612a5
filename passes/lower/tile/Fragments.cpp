//===- Fragments.cpp - Work in registers ----------------------------------===//

#include "passes/lower/Evaluator.h"
#include "passes/lower/tile/Translator.h"

namespace mlir::bmm::tile {

//===----------------------------------------------------------------------===//
// Element by element
//===----------------------------------------------------------------------===//

void Translator::lower(SplatOp op) {
  Share share(gpu, op.getType());
  Type type = share.getRunType();
  set(op, Vals(share.runs.size(), op.getValue()
                                      ? splat(get(op.getValue()), share.width)
                                            .bitcast(getElementTypeOrSelf(type))
                                      : e.emit<LLVM::UndefOp>(type)));
}

/// The constant parts of the rows, or the columns, of a run's elements.
static Val getOffsets(Emitter &e, const Share &share, const Share::Run &run,
                      Axis axis) {
  SmallVector<int32_t> offsets;
  for (int64_t i = 0; i < share.width; ++i)
    offsets.push_back(int32_t((axis == Axis::M ? run.down : run.right) +
                              (axis == share.axis ? i : 0)));
  return e.constant(e.getI32VectorAttr(offsets));
}

void Translator::lower(IotaOp op) {
  Share share(gpu, op.getType());
  auto axis = Axis(op.getDimension());
  set(op, llvm::map_to_vector(share.runs, [&](const Share::Run &run) {
        Val own = get(op.getStart()) + (axis == Axis::M ? run.row : run.column);
        return splat(own, share.width) + getOffsets(e, share, run, axis);
      }));
}

void Translator::lower(MaskOp op) {
  Share share(gpu, op.getType());
  auto axis = Axis(op.getDimension());
  Vals runs = getAll(op.getValue());
  Val other = splat(get(op.getOther()), share.width)
                  .bitcast(share.getRunType().getElementType());
  for (auto [run, value] : llvm::zip(share.runs, runs)) {
    Val left = get(op.getCount()) - (axis == Axis::M ? run.row : run.column);
    value = select(getOffsets(e, share, run, axis) < splat(left, share.width),
                   value, other);
  }
  set(op, runs);
}

/// Joins runs without taking their bytes apart.
static Val joinRuns(ArrayRef<Val> runs) {
  Emitter &e = runs[0].emitter();
  if (runs.size() == 1 || !runs[0].getElementType().isInteger(8))
    return concat(runs);
  int64_t width = runs[0].getWidth();
  Vals words = llvm::map_to_vector(runs, [&](Val run) {
    return e.emit<LLVM::BitcastOp>(e.getIntegerType(8 * width), run);
  });
  return e.emit<LLVM::BitcastOp>(
      VectorType::get(width * std::ssize(runs), e.getI8Type()), concat(words));
}

void Translator::lower(MapOp op) {
  Share share(gpu, getFragmentType(op.getResult(0)));
  // Bytes are widened four at a time.
  bool hasBytes = llvm::any_of(op.getInputs(), [](Value input) {
    auto chunk = input.getDefiningOp<SliceOp>();
    auto read = (chunk ? chunk.getWholes()[0] : input).getDefiningOp<ReadOp>();
    auto type = dyn_cast<FragmentType>(input.getType());
    return type && type.getColumns() > 1 && !(read && read.getRemap()) &&
           type.getElement().getIntOrFloatBitWidth() == 8;
  });
  bool decodes = op.getNumResults() == 1 && !op.getInputs().empty() &&
                 op.getBody()->getArgument(0).getType().isInteger();
  int64_t group = hasBytes && share.width == 2 && share.across % 2 == 0 ? 2 : 1,
          width = group * share.width;
  auto getArgument = [&](Value input, int64_t first) {
    ArrayRef<Val> runs = values.at(input);
    auto type = dyn_cast<FragmentType>(input.getType());
    if (!type)
      return runs[0];
    auto [row, run] = std::ldiv(first, share.across);
    if (type.getRows() != share.type.getRows())
      row = 0;
    return type.getColumns() != share.type.getColumns()
               ? splat(runs[row][0], width)
               : joinRuns(runs.slice(row * share.across + run, group));
  };

  SmallVector<Vals> results(op.getNumResults());
  for (int64_t first = 0; first < std::ssize(share.runs); first += group) {
    Vals arguments = llvm::map_to_vector(
        op.getInputs(), [&](Value input) { return getArgument(input, first); });
    Evaluator evaluator(gpu, *op.getBody(), arguments, width, op.getRough());
    for (auto [index, runs] : llvm::enumerate(results)) {
      Value yielded = op.getBody()->getTerminator()->getOperand(index);
      Val all =
          decodes ? evaluator.getFactor(yielded) : evaluator.getStored(yielded);
      for (int64_t i = 0; i < width; i += share.width)
        runs.push_back(slice(all, i, share.width));
    }
  }
  for (auto [result, runs] : llvm::zip(op.getResults(), results))
    set(result, runs);
}

void Translator::lower(ReduceOp op) {
  Share share(gpu, op.getValue().getType());
  Combiner combiner = op.getCombiner();
  bool alongRows = op.getType().getColumns() != share.type.getColumns();
  Vals totals;
  for (auto [index, run] : llvm::enumerate(getAll(op.getValue()))) {
    size_t line = alongRows ? index / share.across : index % share.across;
    if (line == totals.size())
      totals.push_back(run);
    else
      totals[line] = combine(combiner, totals[line], run);
  }
  if (alongRows && op.getType().getColumns() > 1)
    return set(op, totals);
  int64_t across = Grid(share.type).columns.lanes;
  for (Val &total : totals) {
    Vals own;
    if (alongRows)
      own = {
          combineLanes(combiner, combineElements(combiner, total), across - 1)};
    for (int64_t i = 0; !alongRows && i < share.width; ++i)
      own.push_back(combineLanes(combiner, total[i], kWarpSize - across));
    total = concat(own);
  }
  set(op, totals);
}

void Translator::lower(ExtremeOp op) {
  bool isMax = op.getCombiner() == Combiner::Max,
       votes = op.getType().isInteger(1);
  Val own;
  for (Val run : getAll(op.getValue()))
    for (int64_t i = 0; i < run.getWidth(); ++i)
      own = !own     ? run[i]
            : !votes ? combine(op.getCombiner(), own, run[i])
            : isMax  ? own | run[i]
                     : own & run[i];
  StringRef name = votes ? (isMax ? "vote.any.sync" : "vote.all.sync")
                         : (isMax ? "redux.sync.max" : "redux.sync.min");
  Val all = e.i32(-1);
  set(op, e.callIntrinsic("llvm.nvvm." + name, op.getType(),
                          votes ? Vals{all, own} : Vals{own, all}));
}

void Translator::lower(PinOp op) {
  set(op, llvm::map_to_vector(getAll(op.getValue()), pinRun));
}

//===----------------------------------------------------------------------===//
// Chunks
//===----------------------------------------------------------------------===//

/// The positions of a chunk's runs among those of the whole.
static SmallVector<int64_t> findChunk(Value whole, Value chunk,
                                      int64_t number) {
  Grid all(getFragmentType(whole)), own(getFragmentType(chunk));
  int64_t pitch = all.columns.count / all.columns.run,
          across = own.columns.count / own.columns.run;
  auto [down, right] = std::ldiv(number, all.countAcross(own));
  SmallVector<int64_t> positions;
  for (int64_t row = 0; row < own.rows.count; ++row)
    for (int64_t run = 0; run < across; ++run)
      positions.push_back((down * own.rows.count + row) * pitch +
                          right * across + run);
  return positions;
}

void Translator::lower(SliceOp op) {
  auto pick = [&](int64_t number) {
    Vals runs;
    for (auto [whole, chunk] : llvm::zip(op.getWholes(), op.getChunks()))
      for (int64_t position : findChunk(whole, chunk, number))
        runs.push_back(values.at(whole)[position]);
    return runs;
  };
  int64_t count = Grid(getFragmentType(op.getWholes()[0]))
                      .countChunks(Grid(getFragmentType(op.getResult(0))));
  APInt number(32, 0);
  Vals picked =
      matchPattern(op.getNumber(), m_ConstantInt(&number)) || count == 1
          ? pick(number.getSExtValue())
          : e.choose(get(op.getNumber()), count, [&](int64_t each) {
              return llvm::map_to_vector(pick(each), pinRun);
            });
  ArrayRef<Val> rest = picked;
  for (auto [whole, chunk] : llvm::zip(op.getWholes(), op.getChunks())) {
    size_t runs = findChunk(whole, chunk, 0).size();
    set(chunk, Vals(rest.take_front(runs)));
    rest = rest.drop_front(runs);
  }
}

void Translator::lower(JoinOp op) {
  Vals runs(Share(gpu, op.getType()).runs.size());
  for (auto [number, chunk] : llvm::enumerate(op.getChunks()))
    for (auto [position, run] :
         llvm::zip(findChunk(op, chunk, int64_t(number)), getAll(chunk)))
      runs[position] = run;
  set(op, runs);
}

} // namespace mlir::bmm::tile
