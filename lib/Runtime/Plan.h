//===- Plan.h - Binaries, and how to launch them ----------------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_PLAN_H
#define BMM_LIB_RUNTIME_PLAN_H

#include "lib/Runtime/Launch.h"
#include "lib/Runtime/Report.h"

#include <memory>
#include <optional>
#include <vector>

namespace bmmjit {

/// The code of one kernel.
struct Binary {
  std::string name;
  /// The digest of all that the code depends on.
  std::string key;
  /// A cubin, or position-independent host code that starts at `entry`.
  std::string code;
  int64_t entry = 0;
  /// On a GPU: the PTX, for devices that `code` does not suit.
  std::string ptx;
  /// On the CPU: the features that the code uses, as in "+avx2,+fma".
  std::string features;
};

class Kernel;

/// The index of a node in Plan::nodes.
using Expr = int64_t;

struct Node {
  enum Kind : int64_t { Constant, Size, Add, Mul, FloorDiv, CeilDiv, Mod };
  /// A constant is `a`. A size is dimension `b` of argument `a`. The others
  /// combine two earlier nodes.
  int64_t kind, a, b;
};

struct TensorSpec {
  DLDataType dtype;
  std::vector<Expr> sizes;
};

/// How a function reads the top bit of an integer argument.
enum class Sign : int64_t { Either, Signed, Unsigned };

struct ArgumentSpec : TensorSpec {
  std::vector<Expr> strides;
  int64_t align;
  Sign sign = Sign::Either;
};

struct ResultSpec : TensorSpec {
  /// It may be an argument's.
  int64_t buffer;
};

struct Guard {
  Expr lhs, rhs;
  /// The op that needs the two to be equal, or `lhs` to be at most `rhs`.
  std::string origin;
  bool atMost = false;
};

struct TensorMapSpec {
  /// The index among the launch's buffers.
  int64_t buffer;
  /// 1, 2 or 4. The last is f32, which is read as TF32, unless it is an
  /// integer.
  int64_t elementBytes;
  std::vector<Expr> sizes, strides;
  std::vector<int64_t> box;
  bool isInteger = false;
};

/// A call of cuBLASLt. Its operands are the factors, at most one addend, and
/// the result. Only the JIT plans these: an artifact holds all its code.
struct CublasSpec {
  DLDataType factor, result;
  bool tf32;
  /// Of each operand's first element, in bytes.
  std::vector<int64_t> aligns;
  int64_t workspaceBytes;
};

/// The size of the table that is a convoy's one parameter.
constexpr int64_t kConvoyWords = 512;

struct LaunchSpec {
  int64_t kernel;
  Expr blocks;
  int64_t threads, sharedBytes;
  std::vector<TensorMapSpec> tensorMaps;
  std::vector<int64_t> buffers;
  std::vector<Expr> scalars;
  /// For each of `buffers`, the bytes that the kernel's pointer skips.
  std::vector<Expr> offsets;
  /// In the first launch of a convoy, how many it has, and else 0. They have
  /// one binary, none touches what another writes, and they share a grid.
  int64_t convoy = 0;
  /// If it is set, there is no kernel.
  std::optional<CublasSpec> cublas;
  /// How many of `buffers` are only read. Only the interpreter is told.
  size_t operands = 0;
  /// The fused op that it serves, in the order of a description. An artifact
  /// does not keep it.
  int64_t op = -1;
};

/// A function, compiled for one target. Its buffers are numbered: the
/// arguments, and then the entries of `bufferBytes`.
struct Plan {
  std::string target;
  int64_t fusedOps = 0;
  std::vector<Node> nodes;
  std::vector<ArgumentSpec> arguments;
  std::vector<Guard> guards;
  std::vector<Expr> bufferBytes;
  std::vector<ResultSpec> results;
  std::vector<LaunchSpec> launches;
  std::vector<std::shared_ptr<Kernel>> kernels;
  /// If it is set, there are no kernels, and the buffers are the host's.
  std::function<llvm::Error(int64_t kernel, const Launch &)> interpret;
};

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_PLAN_H
