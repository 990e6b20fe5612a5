#ifndef BMM_DIALECT_DIALECT_TD
#define BMM_DIALECT_DIALECT_TD

include "mlir/IR/OpBase.td"

def BMM_Dialect : Dialect {
  let name = "bmm";
  let cppNamespace = "::mlir::bmm";
  let summary = "Batched matrix products and the pointwise work around them";
  let description = [{
    A program is a `func.func` on ranked tensors of `f16`, `bf16`, `f32`, `f64`,
    `i1`, `i8`, `i16`, `i32` or `i64`, or of `f8E4M3FN` and `f8E5M2`, which can be
    moved, multiplied and widened. It passes through four levels:

    | Level | Ops |
    | --- | --- |
    | graph | `bmm.matmul`, `bmm.batch_matmul`, `bmm.reduce`, `bmm.pointwise`, `bmm.scatter`, `bmm.composite`, `bmm.iota`, `bmm.concat`, `bmm.insert`, and the views `bmm.transpose`, `bmm.broadcast`, `bmm.reshape` and `bmm.slice` |
    | fused | `bmm.fused` in place of the first six |
    | scheduled | the same, with a `#bmm.schedule` on each `bmm.fused`, and a `bmm.place` for each result that has a destination |
    | lowered | `bmm.launch` of a `bmm.kernel`, or of the [`tile.kernel`](tile-dialect.md) or the module that it was lowered to |

    A view moves no data: it changes the strides that its users read with.
    Results are dense and row-major. So are arguments, unless they carry
    `bmm.strides` (an `array<i64>`, in elements), and they are aligned to 16
    bytes, unless they carry `bmm.align` (in bytes). The JIT sets both from the
    tensors of each call.

    | Attribute of an argument | Meaning |
    | --- | --- |
    | `bmm.result = 0` | That result is written over this argument, which the call then returns. |
    | `bmm.overlaps` | Its memory may be another argument's too, and so is written only when all has been read. |
    | `bmm.bits` | The caller's integers may be signed or unsigned, however they are read. |
    | `bmm.extents` | In place of `bmm.strides`: a map from its sizes, as symbols, to what they must be and then to its strides. `(s0 floordiv 8 mod 5) * 8` is a multiple of 8 up to 32. |

    A dimension broadcasts only if its type says `1`; a `?` never does.

    Scalar regions hold `arith` and `math` ops. Arithmetic on `f16` and `bf16`
    may be carried out in `f32` with no rounding between ops, and an
    `arith.truncf` with `fastmath<contract>` may be skipped. Every other cast is
    kept. An integer that is divided by 0 gives an unspecified value. A module with the unit attribute `bmm.exact_rounding` rounds after
    every op.
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect",
                           "tensor::TensorDialect"];
  let useDefaultAttributePrinterParser = 1;
  let hasCanonicalizer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr StringLiteral kStrides = "bmm.strides";
    static constexpr StringLiteral kAlign = "bmm.align";
    static constexpr StringLiteral kExtents = "bmm.extents";
    static constexpr StringLiteral kResult = "bmm.result";
    static constexpr StringLiteral kOverlaps = "bmm.overlaps";
    static constexpr StringLiteral kBits = "bmm.bits";
    static constexpr StringLiteral kTarget = "bmm.target";
    static constexpr StringLiteral kExactRounding = "bmm.exact_rounding";

  private:
    void registerAttributes();
  }];
}

#endif // BMM_DIALECT_DIALECT_TD
