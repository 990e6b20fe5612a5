#ifndef BMM_DIALECT_TILE_SYNCOPS_TD
#define BMM_DIALECT_TILE_SYNCOPS_TD

include "dialect/tile/OpBase.td"

//===----------------------------------------------------------------------===//
// Barriers of threads
//===----------------------------------------------------------------------===//

def Tile_SyncOp : Tile_PlainOp<"sync"> {
  let summary = "Wait for all threads of the `warp` or the `block`";
  let arguments = (ins Tile_Scope:$scope);
  let assemblyFormat = "$scope attr-dict";
}

def Tile_MeetOp : Tile_PlainOp<"meet"> {
  let summary = "Wait until so many warps have come to a numbered barrier";
  let description = [{
    The numbers go from 1 to 15. A warp that comes `in_passing` does not wait.
  }];
  let arguments = (ins I32:$number, Tile_Count<32>:$warps, UnitAttr:$in_passing);
  let assemblyFormat = "$number `warps` $warps (`in_passing` $in_passing^)? attr-dict";
}

def Tile_ClusterArriveOp : Tile_PlainOp<"cluster_arrive", [Hopper]> {
  let summary = "Arrive at the barrier of the cluster";
  let description = [{
    It releases the warp's accesses to shared memory or, if it is `relaxed`, only
    the barriers that it has initialized. A warp that has exited counts as there.
  }];
  let arguments = (ins UnitAttr:$relaxed);
  let assemblyFormat = "(`relaxed` $relaxed^)? attr-dict";
}

def Tile_ClusterAwaitOp : Tile_PlainOp<"cluster_await", [Hopper]> {
  let summary = "Wait until all warps of the cluster have arrived";
  let assemblyFormat = "attr-dict";
}

def Tile_AwaitPredecessorOp : Tile_PlainOp<"await_predecessor", [OneThread]> {
  let summary = "Wait for the memory of the kernel before";
  let description = [{
    On sm_90 a kernel starts while that one still runs. Only prefetches, and loads of
    [what is settled](dialect.md#bmmkernel-bmmkernelop), may touch global memory before this.
  }];
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Barriers in memory
//===----------------------------------------------------------------------===//

def Tile_InitBarriersOp : Tile_Op<"init_barriers", [OneThread, Hopper]> {
  let summary = "Make adjacent barriers, for so many arrivals each";
  let description = [{
    It stands in a `tile.elect`. Others may use them after a barrier of the block or
    the cluster.
  }];
  let arguments = (ins Tile_Number<262144>:$offset, DenseI64ArrayAttr:$arrivals);
  let assemblyFormat = "$arrivals `at` $offset attr-dict";
}

def Tile_BarrierOp : Tile_PlainOp<"barrier", [Pure, OneThread]> {
  let summary = "The barrier at a byte of shared memory";
  let arguments = (ins I32:$offset);
  let results = (outs Tile_BarrierType:$result);
  let assemblyFormat = "`at` $offset attr-dict";
}

def Tile_ArriveOp : Tile_Op<"arrive", [OneThread, Hopper]> {
  let summary = "Arrive at a barrier, once for the warp";
  let description = [{
    The phase then also waits for the `bytes` of TMA loads, or for the warp's
    `copies`. With `peers`, it arrives in each of that many blocks of the cluster.
    It releases what came before the warp's last wait or `tile.sync`.
  }];
  let arguments = (ins Tile_BarrierType:$barrier,
                       DefaultValuedAttr<Tile_Number<1048575>, "0">:$bytes,
                       UnitAttr:$copies,
                       DefaultValuedAttr<Tile_Count<8>, "1">:$peers);
  let assemblyFormat = [{
    $barrier (`bytes` $bytes^)? (`copies` $copies^)? (`peers` $peers^)? attr-dict
  }];
}

def Tile_AwaitPhaseOp : Tile_PlainOp<"await_phase", [OneThread, Hopper]> {
  let summary = "Wait while a barrier is in a phase of this parity";
  let arguments = (ins Tile_BarrierType:$barrier, I32:$parity);
  let assemblyFormat = "$barrier `,` $parity attr-dict";
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

def Tile_RingOp : Tile_Op<"ring", [Pure, HasParent<"KernelOp">]> {
  let summary = "Place a ring in shared memory";
  let description = [{
    With `barriers`, each stage has two there. One counts the arrivals of its
    `writers` and the bytes that have landed, and the other the `readers` that are
    done with it, in each of the `sharers` blocks that fill each other's stages.

    ```mlir
    %ring = tile.ring at 0 barriers 196608 readers 8 : !ring
    ```
  }];
  let arguments = (ins Tile_Number<262144>:$offset,
                       OptionalAttr<Tile_Number<262144>>:$barriers,
                       DefaultValuedAttr<Tile_Count<32>, "1">:$writers,
                       DefaultValuedAttr<Tile_Count<32>, "1">:$readers,
                       DefaultValuedAttr<Tile_Count<8>, "1">:$sharers);
  let results = (outs Tile_RingType:$result);
  let assemblyFormat = [{
    `at` $offset (`barriers` $barriers^)? (`writers` $writers^)?
    (`readers` $readers^)? (`sharers` $sharers^)? attr-dict
    `:` qualified(type($result))
  }];
}

def Tile_InitOp : Tile_Op<"init", [OneThread]> {
  let summary = "Make the barriers of a ring, as `tile.init_barriers` does";
  let arguments = (ins Tile_RingType:$ring);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

def Tile_SlotOp : Tile_PlainOp<"slot", [Pure, OneThread]> {
  let summary = "The first stage in the first lap";
  let results = (outs Tile_SlotType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_AdvanceOp : Tile_PlainOp<"advance", [
    Pure, OneThread, AllTypesMatch<["slot", "result"]>]> {
  let summary = "The next slot, or the one so many further on";
  let arguments = (ins Tile_SlotType:$slot, Optional<I32>:$count);
  let results = (outs Tile_SlotType:$result);
  let assemblyFormat = "$slot (`by` $count^)? attr-dict `:` qualified(type($slot))";
}

class Tile_SlotOfRingOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [
        OneThread,
        TypesMatchWith<"the slot has the ring's stages", "ring", "slot",
                       "SlotType::get($_ctxt, ::llvm::cast<RingType>($_self).getStages())">]> {
  let arguments = (ins Tile_RingType:$ring, Tile_SlotType:$slot);
  let assemblyFormat = "$ring `[` $slot `]` attr-dict `:` qualified(type($ring))";
}

def Tile_StageOp : Tile_SlotOfRingOp<"stage", [Pure, InferTypeOpAdaptor]> {
  let summary = "The tiles of a slot";
  let results = (outs Variadic<Tile_SharedType>:$tiles);
  let hasVerifier = 0;
}

def Tile_AcquireOp : Tile_SlotOfRingOp<"acquire"> {
  let summary = "Wait until a slot is empty, and give the barrier of its writers";
  let results = (outs Tile_BarrierType:$full);
}

def Tile_AwaitOp : Tile_SlotOfRingOp<"await"> {
  let summary = "Wait until a slot is full";
}

def Tile_ReleaseOp : Tile_SlotOfRingOp<"release"> {
  let summary = "Say that the warp is done with a slot";
}

#endif // BMM_DIALECT_TILE_SYNCOPS_TD
