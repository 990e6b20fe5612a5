//===- Memory.h - Reading and writing operands ------------------*- C++ -*-===//
//
// A *run* is `width` adjacent elements along an axis, which starts at a
// multiple of `width`. It is moved in the widest pieces that the operand
// allows.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_MEMORY_H
#define BMM_PASSES_LOWER_MEMORY_H

#include "passes/lower/Loops.h"

namespace mlir::bmm {

/// The elements in each piece of a run.
int64_t getPieceWidth(const Loops &loops, const Operand &operand, Axis axis,
                      int64_t width);

/// Loads the pieces of a run. Nothing waits for them until they are joined.
/// Elements past the end of M, N or K have the value of some valid element, so
/// that no load needs a branch. `insideK` promises that none lies past K's.
/// A table has no pieces, and its run is null.
Vals loadPieces(const Loops &loops, const Operand &operand, const Coord &at,
                Axis axis, int64_t width, bool insideK = true);

/// The run of `element` that `pieces` make up.
Val joinPieces(Type element, ArrayRef<Val> pieces, int64_t width);

/// Joins the first of `pieces`, as many as `loadPieces` gave for one run, and
/// drops them.
Val takeRun(const Loops &loops, const Operand &operand, Axis axis,
            int64_t width, ArrayRef<Val> &pieces);

inline Val loadRun(const Loops &loops, const Operand &operand, const Coord &at,
                   Axis axis, int64_t width, bool insideK = true) {
  Vals loaded = loadPieces(loops, operand, at, axis, width, insideK);
  ArrayRef<Val> pieces = loaded;
  return takeRun(loops, operand, axis, width, pieces);
}

/// `run` as it lies in memory, where an i1 is a byte.
Val toStored(Val run);

/// Stores the elements of `run` that lie inside M and N.
void storeRun(const Loops &loops, const Operand &operand, const Coord &at,
              Axis axis, Val run);

/// The f32 values of the i8 `bits` of an 8-bit float `type`.
Val widenFp8(Val bits, Type type);

/// The reverse, rounding to nearest. What is too large becomes an infinity or,
/// if the type has none, NaN.
Val narrowFp8(const Target &target, Val floats, Type type);

/// The f32 values of signed bytes.
Val widenInt8(const Target &target, Val bytes);

/// `run` as floats if its `element` type has 8 bits, and else as it is.
Val widenBytes(const Target &target, Val run, Type element, Type sum);

/// Converts between float types, rounding to nearest.
Val convertFloat(const Target &target, Val value, Type element);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_MEMORY_H
