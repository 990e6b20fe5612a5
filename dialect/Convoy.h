//===- Convoy.h - Several launches in one grid ------------------*- C++ -*-===//
//
// A `bmm.kernel` with the unit attribute `bmm.convoy` has one parameter, a
// table of 64-bit words. Each row is a launch: its first block, and then the
// pointers and the numbers of its signature. Rows that are not used start past
// the grid.
//
// A module with that attribute holds only kernels, which become one function
// with the first one's name. Its table has one row for each of them in turn.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_DIALECT_CONVOY_H
#define BMM_DIALECT_CONVOY_H

#include "dialect/Signature.h"

namespace mlir::bmm {

constexpr StringLiteral kConvoy = "bmm.convoy";

struct ConvoyTable {
  explicit ConvoyTable(const Signature &signature)
      : columns(1 + std::ssize(signature.pointers) +
                std::ssize(signature.numbers)),
        rows(kWords / columns) {}

  static constexpr int64_t kWords = kMaxParameterBytes / 8;
  int64_t columns, rows;
};

} // namespace mlir::bmm

#endif // BMM_DIALECT_CONVOY_H
