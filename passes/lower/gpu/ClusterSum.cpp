//===- ClusterSum.cpp - Split-K through distributed shared memory ---------===//

#include "passes/lower/gpu/ClusterSum.h"

using namespace mlir;
using namespace mlir::bmm;

static void publish(Gpu &gpu, const ExchangeLayout &exchange,
                    const Fragment &fragment) {
  Type type = gpu.kernel.getSumType();
  const Val *sum = fragment.sums.begin();
  for (int64_t product = 0; product < gpu.kernel.traits.countProducts();
       ++product)
    for (auto [down, right] : fragment.layout.chunks)
      for (auto [m, n] : fragment.layout.runs) {
        Val run = (sum++)->to(type),
            buffer = advance(gpu.shared,
                             product * exchange.rows * exchange.pitch, type);
        if (exchange.axis == Axis::N) {
          Val first = advance(buffer, m * exchange.pitch + n, type);
          store(advance(first, down * exchange.pitch + right, type), run);
          continue;
        }
        Val first = advance(buffer, n * exchange.pitch + m, type);
        for (int64_t i = 0; i < run.getWidth(); ++i)
          store(advance(first, (right + i) * exchange.pitch + down, type),
                run[i]);
      }
}

/// Arrives once the thread's stores to shared memory have landed. A releasing
/// arrival would fence the whole GPU, which takes 0.3 us. PTX 8.6 has the fence
/// for this, `sync_restrict`, and ptxas makes the same instructions of this
/// older one. A block's plain fence does not hold the arrival back.
static void arriveAfterStores(Gpu &gpu) {
  gpu.fenceSharedMemory();
  gpu.arriveAtCluster();
}

void bmm::finishInCluster(Gpu &gpu, const Fragment &fragment,
                          const Coord &origin, int64_t threads) {
  Kernel &kernel = gpu.kernel;
  Emitter &e = gpu.e;
  ExchangeLayout exchange(kernel.traits, kernel.schedule);
  publish(gpu, exchange, fragment);
  arriveAfterStores(gpu);
  gpu.awaitCluster();

  // The tile's runs are dealt out in turn. A thread takes several at a time, so
  // that their latencies overlap; past the end it takes none that is in bounds.
  constexpr int64_t kRun = ExchangeLayout::kRun;
  int64_t parts = kernel.schedule.cluster.k, perRow = exchange.columns / kRun;
  int64_t runs = exchange.rows * perRow;
  int64_t share = llvm::divideCeilSigned(runs, parts);
  int64_t together = std::min(llvm::divideCeilSigned(share, threads),
                              std::max<int64_t>(8 / parts, 2));
  Val end = min((gpu.rank + 1) * share, runs);
  Type type = VectorType::get(kRun, kernel.getSumType());
  e.loop(0, e.i32(share), together * threads, [&](Val done) {
    Val first = gpu.rank * share + done + gpu.thread;
    FragmentLayout layout{exchange.axis, kRun};
    Vals sums(together * kernel.traits.countProducts());
    for (int64_t i = 0; i < together; ++i) {
      Val run = first + i * threads, mine = run < end;
      run = select(mine, run, 0);
      Val row = run / perRow, column = run % perRow * kRun;
      for (int64_t product = 0; product < kernel.traits.countProducts();
           ++product) {
        Val local =
            advance(gpu.shared,
                    (row + product * exchange.rows) * exchange.pitch + column,
                    kernel.getSumType());
        Val sum = load(gpu.inBlock(e.i32(0), local), type);
        for (int64_t peer = 1; peer < parts; ++peer)
          sum = sum + load(gpu.inBlock(e.i32(peer), local), type);
        sums[product * together + i] = sum;
      }
      bool alongN = exchange.axis == Axis::N;
      row = select(mine, row, kernel.size(alongN ? Axis::M : Axis::N));
      layout.runs.emplace_back(alongN ? row : column, alongN ? column : row);
    }
    Epilogue epilogue(kernel, layout, origin);
    // A block's shared memory must outlive its peers' reads, also those whose
    // sums are out of bounds. This store needs them all, and each reads up to
    // 16 bytes.
    Val witness;
    for (Val sum : sums)
      for (int64_t i = 0; i < kRun; i += 16 / kernel.traits.getSumBytes())
        witness = witness ? witness + sum[i] : sum[i];
    store(advance(advance(gpu.shared, exchange.slotOffset), gpu.thread,
                  witness.getType()),
          witness);
    e.when(done > share - together * threads - 1,
           [&] { arriveAfterStores(gpu); });
    epilogue.run(sums);
  });
  gpu.awaitCluster();
}
