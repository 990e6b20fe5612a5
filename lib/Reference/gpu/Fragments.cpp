//===- Fragments.cpp - Work in registers ----------------------------------===//

#include "lib/Reference/gpu/Warp.h"

namespace bmmjit::reference {

Tensor Warp::tabulate(Type element, const Places &places,
                      function_ref<Scalar(Place)> compute) {
  Tensor elements(element, {places.rows, places.columns});
  llvm::transform(places.all, elements.data.begin(), compute);
  return elements;
}

/// The matrix of `shape` whose elements are those of `source` from a place on.
/// A source of one row or column repeats.
static Tensor cut(const Tensor &source, Place origin, const Places &shape) {
  Tensor part(source.element, {shape.rows, shape.columns});
  int64_t rows = source.shape[0], columns = source.shape[1];
  for (auto [index, scalar] : llvm::enumerate(part.data))
    scalar = source.data[(origin.row + index / shape.columns) % rows * columns +
                         (origin.column + index % shape.columns) % columns];
  return part;
}

//===----------------------------------------------------------------------===//
// Element by element
//===----------------------------------------------------------------------===//

void Warp::execute(SplatOp op) {
  Type element = op.getType().getElement();
  Scalar scalar =
      op.getValue() ? values.at(op.getValue()).scalar : getPoison(element);
  set(op, tabulate(element, getPlaces(op.getType()),
                   [&](Place) { return scalar; }));
}

void Warp::execute(IotaOp op) {
  int64_t start = get(op.getStart());
  set(op,
      tabulate(op.getType().getElement(), getPlaces(op.getType()),
               [&](Place place) -> Scalar {
                 return {.integer = start + (op.getDimension() ? place.column
                                                               : place.row)};
               }));
}

void Warp::execute(MapOp op) {
  const Places &places = getPlaces(getFragmentType(op.getResult(0)));
  std::vector<Tensor> inputs;
  for (auto [input, argument] :
       llvm::zip(op.getInputs(), op.getBody()->getArguments()))
    inputs.push_back(isa<PointerType>(input.getType())
                         ? getTable(op, input, argument)
                         : cut(getElements(input), {0, 0}, places));
  std::vector<Tensor> results = interpretScalars(
      *op.getBody(), std::move(inputs), {places.rows, places.columns});
  for (auto [result, elements] : llvm::zip(op.getResults(), results))
    set(result, std::move(elements));
}

void Warp::execute(MaskOp op) {
  Tensor elements = getElements(op.getValue());
  for (auto [scalar, place] :
       llvm::zip(elements.data, getPlaces(op.getType()).all))
    if ((op.getDimension() ? place.column : place.row) >= get(op.getCount()))
      scalar = values.at(op.getOther()).scalar;
  set(op, std::move(elements));
}

void Warp::execute(ReduceOp op) {
  bool alongRows =
      op.getType().getColumns() != op.getValue().getType().getColumns();
  const Places &places = getPlaces(op.getType());
  Tensor elements = getElements(op.getValue());
  // A warp's columns repeat their order after every 8.
  if (alongRows)
    elements.shape = {places.rows, elements.shape[1] / places.columns,
                      places.columns};
  Tensor totals = combineAlong(elements, alongRows, op.getCombiner());
  totals.shape = getElements(op.getValue()).shape;
  totals = cut(totals, {0, 0}, places);
  for (Scalar &total : totals.data)
    total = fitTo(totals.element, total);
  set(op, std::move(totals));
}

void Warp::execute(ExtremeOp op) {
  // True is held as -1.
  bool isMax =
      (op.getCombiner() == bmm::Combiner::Max) != op.getType().isInteger(1);
  auto [least, most] = std::ranges::minmax(getElements(op.getValue()).data, {},
                                           &Scalar::integer);
  set(op, (isMax ? most : least).integer);
}

//===----------------------------------------------------------------------===//
// Chunks
//===----------------------------------------------------------------------===//

static Place findChunk(const Tensor &whole, const Places &chunk,
                       int64_t number) {
  int64_t across = whole.shape[1] / chunk.columns;
  return {number / across * chunk.rows, number % across * chunk.columns};
}

void Warp::execute(SliceOp op) {
  for (auto [whole, chunk] : llvm::zip(op.getWholes(), op.getChunks())) {
    const Places &places = getPlaces(getFragmentType(chunk));
    const Tensor &elements = getElements(whole);
    Place origin = findChunk(elements, places, get(op.getNumber()));
    if (get(op.getNumber()) < 0 || origin.row >= elements.shape[0])
      fault(op) << "has no chunk " << get(op.getNumber());
    set(chunk, cut(elements, origin, places));
  }
}

void Warp::execute(JoinOp op) {
  const Places &all = getPlaces(op.getType()),
               &each = getPlaces(getFragmentType(op.getChunks()[0]));
  Tensor whole(op.getType().getElement(), {all.rows, all.columns});
  for (auto [number, chunk] : llvm::enumerate(op.getChunks())) {
    auto [row, column] = findChunk(whole, each, int64_t(number));
    for (auto [index, scalar] : llvm::enumerate(getElements(chunk).data))
      whole.data[(row + index / each.columns) * all.columns + column +
                 index % each.columns] = scalar;
  }
  set(op, std::move(whole));
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// `op` takes an lhs, a row, an rhs and a column.
Tensor Warp::multiply(Operation *op, FragmentType type, Value sums,
                      Stamp stamp) {
  Value lhs = op->getOperand(0);
  auto rhs = cast<TypedValue<SharedType>>(op->getOperand(2));
  const Places &own = getPlaces(type);
  int64_t depth = getShape(lhs).columns;
  auto async = dyn_cast<DotAsyncOp>(op);
  auto from = int64_t(async ? async.getFrom().value_or(0) : 0);
  Places rows(own.rows, depth), columns(depth, own.columns);
  for (Place &place : rows.all)
    place.row = own.all[place.row * own.columns].row;
  for (Place &place : columns.all)
    place.column = own.all[place.column].column;

  Tensor left(getShape(lhs).element, {own.rows, depth});
  if (auto tile = dyn_cast<TypedValue<SharedType>>(lhs))
    left = read(op, {tile, {get(op->getOperand(1)), 0}, rows, rank, stamp});
  else
    for (auto [index, place] :
         llvm::enumerate(getPlaces(getFragmentType(lhs)).all))
      left.data[index / depth * depth + place.column] =
          getElements(lhs).data[index];
  return multiplyAdd(
      left,
      read(op, {rhs, {from, get(op->getOperand(3))}, columns, rank, stamp}),
      sums ? getElements(sums)
           : Tensor(type.getElement(), {own.rows, own.columns}));
}

/// The lanes of `mma` load their factors together.
void Warp::execute(DotOp op) {
  set(op, multiply(op, op.getType(), op.getSums(), now()));
  if (op.getType().getSpread() == Spread::Mma)
    known.learn(now());
}

void Warp::execute(DotRowsOp op) {
  auto getMatrix = [&](TypedValue<FragmentType> factor, bool transposed) {
    const Places &places = getPlaces(factor.getType());
    auto [rows, columns, element] = factor.getType().getShape();
    Tensor matrix(element,
                  {transposed ? columns : rows, transposed ? rows : columns});
    for (auto [place, scalar] : llvm::zip(places.all, getElements(factor).data))
      matrix.data[transposed ? place.column * rows + place.row
                             : place.row * columns + place.column] = scalar;
    return matrix;
  };
  auto [rows, columns, element] = op.getType().getShape();
  Tensor sums =
      multiplyAdd(getMatrix(op.getLhs(), false), getMatrix(op.getRhs(), true),
                  Tensor(element, {rows, columns}));
  set(op, tabulate(element, getPlaces(op.getType()), [&](Place place) {
        return sums.data[place.row * columns + place.column];
      }));
}

void Warp::execute(BeginOp op) { set(op, getElements(op.getValue())); }

void Warp::execute(DotAsyncOp op) {
  Stamp stamp = products.issue();
  products.commit();
  set(op, multiply(op, op.getType().getFragment(), op.getSums(), stamp),
      stamp.time);
}

void Warp::execute(WaitOp op) {
  known.learn(products.getLastBefore(op.getPending()));
  converge();
  for (Value sums : op.getSums())
    if (!known.knows({products.agent, get(sums)}))
      fault(op) << "takes sums whose product it leaves pending";
  assign(op.getResults(), op.getSums());
}

} // namespace bmmjit::reference
