//===- GlobalMemory.cpp - Between views and registers ---------------------===//

#include "passes/lower/Memory.h"
#include "passes/lower/tile/Translator.h"
#include <numeric>

namespace mlir::bmm::tile {

void Translator::lower(IntegersOp op) { set(op, Val()); }

void Translator::lower(ViewOp op) {
  views[op] = std::make_unique<View>(
      View::get(gpu, op.getType(), get(op.getPointer()), get(op.getOffset()),
                get(op.getRows()), get(op.getColumns()), get(op.getStrides())));
}

static Coord locate(const Coord &origin, const Share::Run &run) {
  return origin.moved(run.row + run.down, run.column + run.right);
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

/// From one of a thread's runs on tensor cores to the next.
constexpr int64_t kRunPitch = 8;

/// A load takes a clock of L1 for each row that it touches, however little it
/// wants of them. So this many lanes each load all their runs of one
/// repetition, and then exchange them.
static int64_t countSharers(const Share &share, ViewType view) {
  if (share.type.getSpread() > Spread::Wgmma || view.getStrides()[1] != 1 ||
      !view.getStrides()[0] || view.getRemap() ||
      share.width * getByteWidth(view.getElement()) % 4)
    return 1;
  int64_t width = std::gcd(view.getVector(), kRunPitch);
  return std::gcd(std::max<int64_t>(width / share.width, 1), share.across);
}

static Vals request(Gpu &gpu, const View &view, TransitType type, Val row,
                    Val column) {
  Share share(gpu, type.getFragment());
  int64_t sharers = countSharers(share, type.getView());
  Coord origin = view.at(row, column);
  Vals pieces;
  if (type.getView().getRemap())
    return llvm::map_to_vector(share.runs, [&](const Share::Run &run) {
      return loadRun(view.loops, view.operand, locate(origin, run), share.axis,
                     share.width);
    });
  for (size_t run = 0; run < share.runs.size(); run += sharers)
    pieces.append(loadPieces(
        view.loops, view.operand,
        locate(origin, share.runs[run])
            .moved(Axis::N, gpu.lane % sharers * (kRunPitch - share.width)),
        share.axis, sharers * share.width));
  return pieces;
}

static Vals receive(Gpu &gpu, TransitType type, ArrayRef<Val> pieces) {
  Share share(gpu, type.getFragment());
  int64_t sharers = countSharers(share, type.getView());
  size_t each = pieces.size() * sharers / share.runs.size();
  Vals runs;
  for (; !pieces.empty(); pieces = pieces.drop_front(each))
    runs.append(transposeLanes(joinPieces(type.getView().getElement(),
                                          pieces.take_front(each),
                                          sharers * share.width),
                               sharers));
  return runs;
}

void Translator::lower(RequestOp op) {
  set(op, request(gpu, getView(op.getView()), op.getType(), get(op.getRow()),
                  get(op.getColumn())));
}

void Translator::lower(ReceiveOp op) {
  set(op, receive(gpu, op.getTransit().getType(), getAll(op.getTransit())));
}

void Translator::lower(LoadOp op) {
  auto type = e.getType<TransitType>(op.getType(), op.getView().getType());
  set(op, receive(gpu, type,
                  request(gpu, getView(op.getView()), type, get(op.getRow()),
                          get(op.getColumn()))));
}

void Translator::lower(StoreOp op) {
  Share share(gpu, op.getValue().getType());
  const View &view = getView(op.getView());
  Coord origin = view.at(get(op.getRow()), get(op.getColumn()));
  for (auto [run, value] : llvm::zip(share.runs, getAll(op.getValue()))) {
    auto write = [&] {
      storeRun(view.loops, view.operand, locate(origin, run), share.axis,
               value);
    };
    run.owned ? e.when(run.owned, write) : write();
  }
}

void Translator::lower(PrefetchOp op) {
  const auto &[loops, operand] = getView(op.getView());
  bool alongN = along(operand.access.getStrides(), Axis::N) == 1;
  Axis unit = alongN ? Axis::N : Axis::M, across = alongN ? Axis::M : Axis::N;
  // These count iterations, of which several may have one element.
  int64_t line = (op.getNear() ? 32 : 128) /
                 getByteWidth(operand.access.getElement()) *
                 operand.getDigits(unit).getStep(),
          pitch = operand.getDigits(across).getStep();
  int64_t lines = llvm::divideCeilSigned(
              int64_t(alongN ? op.getColumns() : op.getRows()), line),
          rows = llvm::divideCeilSigned(
              int64_t(alongN ? op.getRows() : op.getColumns()), pitch),
          threads = int64_t(op.getWarps()) * kWarpSize;
  Coord origin =
      getView(op.getView()).at(get(op.getRow()), get(op.getColumn()));
  int64_t count = (operand.follows(across) ? rows : 1) * lines;
  auto getAddress = [&](Val index) {
    Coord at = origin.moved(across, index / lines * pitch)
                   .moved(unit, index % lines * line);
    for (Axis axis : {Axis::M, Axis::N})
      along(at, axis) = min(along(at, axis), loops.size(axis) - 1);
    return operand.getAddress(at);
  };
  if (!op.getNear())
    return (void)e.loop(gpu.thread % threads, e.i32(count), threads,
                        [&](Val index) { gpu.prefetch(getAddress(index)); });
  // Only a load fills L1, and ptxas keeps it only if something depends on it.
  Val bits = e.i32(0);
  for (int64_t first = 0; first < count; first += threads)
    bits = bits + load(getAddress(gpu.thread % threads + first), e.getI8Type())
                      .to(e.getI32Type());
  e.when(equal(bits, 127 * llvm::divideCeilSigned(count, threads)),
         [&] { e.assemble("nanosleep.u32 0;", "", {}); });
}

} // namespace mlir::bmm::tile
