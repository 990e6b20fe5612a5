//===- Warp.h - One warp of a running kernel --------------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_GPU_WARP_H
#define BMM_LIB_REFERENCE_GPU_WARP_H

#include "lib/Reference/Scalars.h"
#include "lib/Reference/gpu/Cluster.h"
#include "lib/Reference/gpu/Places.h"
#include "mlir/IR/Matchers.h"

namespace bmmjit::reference {

/// What all warps of a launch would work out alike.
struct Tables {
  DenseMap<Operation *, ScalarFunction> functions;
  /// By the type or the loader, and the warp.
  std::map<std::pair<const void *, int64_t>, Places> places;
  /// The byte of each element of a tile, row by row.
  DenseMap<SharedType, std::vector<int32_t>> offsets;
};

/// Each access takes effect when it starts, which gives the GPU's result unless
/// there is a race.
class Warp {
public:
  Warp(Cluster &cluster, Tables &tables, int64_t rank, int64_t number);

  /// Goes on until it must wait or exits. Returns whether it got further.
  bool run();

  /// The op at which it stands; null once it has exited.
  Operation *next;
  const int64_t rank, number;
  Clock known;

private:
  /// A tile or a barrier is its offset, and a pointer or a tensor map its
  /// number. Pending sums have the time of their product.
  struct Datum {
    Scalar scalar{};
    std::shared_ptr<const Tensor> elements;
  };

  int64_t get(Value value) const { return values.at(value).scalar.integer; }
  const Tensor &getElements(Value value) const {
    return *values.at(value).elements;
  }
  void set(Value value, int64_t integer) {
    values[value] = {{.integer = integer}, nullptr};
  }
  void set(Value value, Tensor elements, int64_t time = 0) {
    values[value] = {{.integer = time},
                     std::make_shared<Tensor>(std::move(elements))};
  }
  void assign(ValueRange targets, ValueRange sources);

  template <typename Key>
  const Places &getPlaces(Key key) {
    return tables.places
        .try_emplace({key.getAsOpaquePointer(), number}, key, number)
        .first->second;
  }
  /// The elements that `compute` gives for each of `places`.
  static Tensor tabulate(Type element, const Places &places,
                         function_ref<Scalar(Place)> compute);

  InFlightDiagnostic fault(Operation *op) { return cluster.memory.fault(op); }
  ThreadBlock &getBlock() { return cluster.blocks[rank]; }

  // Control.cpp

  /// Returns false if the warp must wait, and is to try again.
  bool step(Operation *op);
  void moveBehind(Operation *op);
  void enter(Block &block);
  void iterate(scf::ForOp loop, int64_t index, ValueRange carried);
  void exit();
  void execute(scf::ForOp), execute(scf::IfOp), execute(scf::YieldOp),
      execute(RoleOp), execute(ElectOp), execute(PositionOp);
  void compute(Operation *op);

  // Waits.cpp

  /// The stamp of an access that is over for each lane when that goes on.
  Stamp now() const { return {agent, known.getTime(agent) + 1}; }
  /// The lanes wait for each other, and so learn of each other's accesses.
  void converge();
  /// Arrives at a numbered barrier, unless it has, and tries to pass.
  bool meet(Barrier &barrier, bool waits);
  Barrier *findBarrier(Operation *op, int64_t block, Value offset);
  bool execute(SyncOp), execute(MeetOp), execute(ClusterAwaitOp),
      execute(AwaitPhaseOp);
  void execute(ClusterArriveOp), execute(AwaitPredecessorOp),
      execute(InitBarriersOp), execute(BarrierOp), execute(ArriveOp);

  // Views.cpp

  struct View {
    Format format;
    int64_t buffer, offset, rows, columns, rowStride, columnStride;
    std::array<bmm::Digits, 2> digits;

    /// Of the element that is nearest to a place.
    int64_t getIndex(Place place) const;
  };
  /// The buffer of a `tile.integers`.
  static constexpr int64_t kIntegers = -1;
  View getView(Value view) const;
  char *locate(Operation *op, int64_t buffer, int64_t index, int64_t width,
               bool writes);
  Scalar read(Operation *op, const View &view, Place place);
  /// As much of the table at `pointer` as `argument` can reach.
  Tensor getTable(Operation *op, Value pointer, Value argument);
  Tensor load(Operation *op, FragmentType type);
  void execute(IntegersOp), execute(ViewOp), execute(LoadOp),
      execute(RequestOp), execute(StoreOp), execute(HandOnOp);
  bool execute(TakeOverOp);

  // SharedMemory.cpp

  /// Some elements of a tile, which are touched as one access.
  struct Window {
    TypedValue<SharedType> tile;
    Place origin;
    const Places &places;
    int64_t block;
    Stamp stamp;
  };
  /// Calls `visit` with the position in `places`, and the address, of each.
  void touch(Operation *op, const Window &window, bool writes,
             function_ref<void(size_t, char *)> visit);
  Tensor read(Operation *op, const Window &window);
  void write(Operation *op, const Window &window, const Tensor &elements);
  void execute(SharedOp), execute(ReadOp), execute(WriteOp), execute(PutOp),
      execute(GetOp), execute(CutOp), execute(AnchorOp);

  // Copies.cpp

  /// Moves one box between a tile and the buffer of `map`.
  void moveBox(Operation *op, Value map, ArrayRef<int64_t> coordinates,
               TypedValue<SharedType> tile, Place origin, int64_t block,
               Stamp stamp);
  Tensor fetch(Operation *op);
  Window getShare(Value loader, TypedValue<SharedType> tile, Stamp stamp);
  void execute(TmaLoadOp), execute(TmaStoreOp), execute(AwaitStoresOp),
      execute(CopyOp), execute(CommitCopiesOp), execute(AwaitCopiesOp),
      execute(SettleOp), execute(FetchOp), execute(DeliverOp);

  // Fragments.cpp

  Tensor multiply(Operation *op, FragmentType type, Value sums, Stamp stamp);
  void execute(SplatOp), execute(IotaOp), execute(MapOp), execute(MaskOp),
      execute(ReduceOp), execute(ExtremeOp), execute(SliceOp), execute(JoinOp),
      execute(DotOp), execute(DotRowsOp), execute(BeginOp), execute(DotAsyncOp),
      execute(WaitOp);

  Cluster &cluster;
  Tables &tables;
  DenseMap<Value, Datum> values;

  size_t agent;
  Queue products, copies, stores;
  /// Its accesses to barriers, which even a relaxed arrival releases.
  Queue signals;
  /// The last copy that each lane has waited for.
  Stamp landed;
  /// The phases for which it has arrived and not yet waited.
  std::optional<int64_t> meeting, clusterPhase;
  bool awaitedPredecessor;
};

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_GPU_WARP_H
