//===- Relays.cpp - From a warp to one of a later block -------------------===//
//
// A flag in the workspace would need a kernel that clears it. Instead a flag is
// up while its address stands on the *board*: a global of the module, which is
// loaded as zeros, and which each launch leaves so. Launches that run at once
// have other workspaces, and so never take each other's flags.
//
// An address goes to any free place of one line, of which a warp reads all at
// once. Nearly every flag that is up has a running warp that will take it, so
// the board is a few times as large as the most warps that a GPU holds.
//
//===----------------------------------------------------------------------===//

#include "passes/lower/Memory.h"
#include "passes/lower/tile/Translator.h"

namespace mlir::bmm::tile {

constexpr int64_t kBoardLines = 1024;

static Val declareBoard(Gpu &gpu) {
  constexpr StringLiteral kName = "bmm_board";
  Emitter &e = gpu.e;
  auto board = cast_or_null<LLVM::GlobalOp>(
      SymbolTable::lookupSymbolIn(gpu.function->getParentOp(), kName));
  if (!board) {
    OpBuilder builder(gpu.function);
    board = LLVM::GlobalOp::create(
        builder, e.getLoc(),
        LLVM::LLVMArrayType::get(e.getI64Type(), kBoardLines * kWarpSize),
        /*isConstant=*/false, LLVM::Linkage::Internal, kName,
        e.getAttr<LLVM::ZeroAttr>(), /*alignment=*/8 * kWarpSize,
        unsigned(NVVM::NVVMMemorySpace::Global));
  }
  return {e, LLVM::AddressOfOp::create(e, board)};
}

namespace {
/// A warp's scratch memory is [vector][lane], in vectors of 16 bytes. The lane
/// and the flag are pinned, or their addresses would take registers throughout
/// the main loop.
class Relay {
public:
  Relay(Gpu &gpu, Type element, Val scratch, Val offset, Val flags, Val index)
      : element(element), width(16 / getByteWidth(element)), gpu(gpu), e(gpu.e),
        lane(pin(gpu.lane)[0]),
        own(advance(scratch, offset + lane * width, element)),
        flag(e.emit<LLVM::PtrToIntOp>(
            e.getI64Type(),
            advance(flags, pin(index.to(e.getI32Type()))[0], e.getI32Type()))),
        number((flag >> 2).to(e.getI32Type()) & (kBoardLines * kWarpSize - 1)) {
  }

  /// The address of the vector that starts with the thread's element `first`.
  Val getVector(int64_t first) const {
    return advance(own, first * kWarpSize, element);
  }

  void raise() {
    gpu.syncWarp();
    e.when(equal(lane, 0), [&] {
      e.spinWhile([&](Val tried) {
        Value outcome = LLVM::AtomicCmpXchgOp::create(
            e, getPlace((number / kBoardLines + tried) & (kWarpSize - 1)),
            flag.like(0), flag, LLVM::AtomicOrdering::release,
            LLVM::AtomicOrdering::monotonic, "device");
        return unequal(e.emit<LLVM::ExtractValueOp>(outcome, 0), 0);
      });
    });
    gpu.syncWarp();
  }

  void awaitAndLower() {
    Val place = getPlace(lane);
    e.spinWhile([&](Val) {
      Val isUp =
          equal(e.emit<LLVM::LoadOp>(flag.getType(), place, /*alignment=*/8,
                                     false, false, false, false,
                                     LLVM::AtomicOrdering::acquire, "device"),
                flag);
      e.when(isUp, [&] {
        LLVM::StoreOp::create(e, flag.like(0), place, /*alignment=*/8, false,
                              false, false, LLVM::AtomicOrdering::monotonic,
                              "device");
      });
      return equal(vote(isUp), 0);
    });
    // That orders the other lanes after the one that has seen it.
    gpu.syncWarp();
  }

  Type element;
  int64_t width;

private:
  Val getPlace(Val inLine) const {
    return advance(declareBoard(gpu), number % kBoardLines * kWarpSize + inLine,
                   flag.getType());
  }

  Gpu &gpu;
  Emitter &e;
  /// Flags that lie side by side have `number`s in a row.
  Val lane, own, flag, number;
};
} // namespace

void Translator::lower(HandOnOp op) {
  Relay relay(gpu, op.getValue().getType().getElement(), get(op.getScratch()),
              get(op.getOffset()), get(op.getFlags()), get(op.getFlag()));
  Vals elements = pack(op.getValue());
  for (int64_t first = 0; first < std::ssize(elements); first += relay.width)
    store(relay.getVector(first),
          concat(ArrayRef(elements).slice(first, relay.width)));
  relay.raise();
}

void Translator::lower(TakeOverOp op) {
  Share share(gpu, op.getType());
  Relay relay(gpu, op.getType().getElement(), get(op.getScratch()),
              get(op.getOffset()), get(op.getFlags()), get(op.getFlag()));
  relay.awaitAndLower();
  Vals elements, runs;
  while (std::ssize(elements) < std::ssize(share.runs) * share.width) {
    Val vector = load(relay.getVector(std::ssize(elements)),
                      VectorType::get(relay.width, relay.element));
    for (int64_t i = 0; i < relay.width; ++i)
      elements.push_back(vector[i]);
  }
  for (size_t first = 0; first < elements.size(); first += share.width)
    runs.push_back(concat(ArrayRef(elements).slice(first, share.width)));
  set(op, runs);
}

} // namespace mlir::bmm::tile
