//===- Cublas.cpp - Products by cuBLASLt, opened at run time --------------===//
//
// The library is column-major, so it is asked for the transposed product: its A
// is our rhs, and a bias along our N runs down its rows.
//
//===----------------------------------------------------------------------===//

#include "lib/Runtime/Cublas.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/Support/Alignment.h"

#include <dlfcn.h>
#include <mutex>
#include <numeric>

using namespace bmmjit;
using namespace llvm;
using cuda::Handle;

namespace {
struct Heuristic {
  uint64_t algorithm[8];
  size_t workspaceBytes;
  int state, rest[5];
};

// The member, the library's symbol, and the parameters.
// clang-format off
#define BMM_CUBLAS_FUNCTIONS(X)                                                \
  X(create, cublasLtCreate, Handle *)                                          \
  X(createOperation, cublasLtMatmulDescCreate, Handle *, int, int)             \
  X(setOperation, cublasLtMatmulDescSetAttribute, Handle, int, const void *,   \
    size_t)                                                                    \
  X(destroyOperation, cublasLtMatmulDescDestroy, Handle)                       \
  X(createLayout, cublasLtMatrixLayoutCreate, Handle *, int, uint64_t,         \
    uint64_t, int64_t)                                                         \
  X(setLayout, cublasLtMatrixLayoutSetAttribute, Handle, int, const void *,    \
    size_t)                                                                    \
  X(destroyLayout, cublasLtMatrixLayoutDestroy, Handle)                        \
  X(createPreference, cublasLtMatmulPreferenceCreate, Handle *)                \
  X(setPreference, cublasLtMatmulPreferenceSetAttribute, Handle, int,          \
    const void *, size_t)                                                      \
  X(destroyPreference, cublasLtMatmulPreferenceDestroy, Handle)                \
  X(choose, cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle,    \
    Handle, Handle, Handle, int, Heuristic *, int *)                           \
  X(multiply, cublasLtMatmul, Handle, Handle, const void *, const void *,      \
    Handle, const void *, Handle, const void *, const void *, Handle, void *,  \
    Handle, const void *, void *, size_t, Handle)
// clang-format on

struct Library {
#define BMM_DECLARE(member, symbol, ...) int (*member)(__VA_ARGS__);
  BMM_CUBLAS_FUNCTIONS(BMM_DECLARE)
#undef BMM_DECLARE
  std::string problem;
};

/// Values of the library's enumerations.
enum : int {
  AllocationFailed = 3,
  TransposeA = 3,
  TransposeB = 4,
  EpilogueKind = 7,
  BiasPointer = 8,
  CoreCount = 15,
  NoEpilogue = 1,
  BiasEpilogue = 4,
  BatchCount = 5,
  BatchStride = 6,
  MaxWorkspace = 1,
  ReductionSchemes = 3,
  FirstAlignment = 5,
  SumsInComputeType = 2,
  ComputeF32 = 68,
  ComputeF64 = 70,
  ComputeTF32 = 77,
};

using Owned = std::unique_ptr<void, int (*)(Handle)>;
} // namespace

static const Library &getLibrary() {
  static const Library library = [] {
    // The copy that the process has, if any, or else the newest.
    void *file = nullptr;
    for (int mode : {RTLD_NOLOAD, 0})
      for (const char *name : {"libcublasLt.so.13", "libcublasLt.so.12"})
        file = file ? file : dlopen(name, RTLD_NOW | RTLD_LOCAL | mode);
    Library found{};
    if (!file) {
      found.problem = "libcublasLt.so.13 or .12 is not on the library path";
      return found;
    }
#define BMM_RESOLVE(member, symbol, ...)                                       \
  found.member =                                                               \
      reinterpret_cast<decltype(found.member)>(dlsym(file, #symbol));          \
  if (!found.member)                                                           \
    found.problem = "the library lacks " #symbol;
    BMM_CUBLAS_FUNCTIONS(BMM_RESOLVE)
#undef BMM_RESOLVE
    return found;
  }();
  return library;
}

Error bmmjit::openCublas() {
  if (const std::string &problem = getLibrary().problem; !problem.empty())
    return fail(BMM_SYSTEM_FAILURE, "cannot use cuBLASLt: {0}", problem);
  return Error::success();
}

static Error check(int status, StringRef doing) {
  if (status == AllocationFailed)
    return fail(BMM_OUT_OF_MEMORY, "cuBLASLt is out of memory while {0}",
                doing);
  if (status)
    return fail(BMM_SYSTEM_FAILURE, "cuBLASLt status {0} while {1}", status,
                doing);
  return Error::success();
}

static Expected<Handle> getHandle(const cuda::Device &device) {
  static std::mutex mutex;
  static auto &handles = *new DenseMap<const cuda::Device *, Handle>;
  std::lock_guard lock(mutex);
  Handle &handle = handles[&device];
  if (!handle)
    if (Error error = check(getLibrary().create(&handle), "starting"))
      return error;
  return handle;
}

/// The value of cudaDataType.
static int getType(DLDataType dtype) {
  return dtype.code == kDLBfloat ? 14
         : dtype.bits == 16      ? 2
         : dtype.bits == 32      ? 0
                                 : 1;
}

template <typename Value>
static int set(int (*setter)(Handle, int, const void *, size_t),
               const Owned &object, int attribute, Value value) {
  return setter(object.get(), attribute, static_cast<const void *>(&value),
                sizeof value);
}

namespace {
class Call : public CublasCall {
public:
  Call(const CublasSpec &spec, ArrayRef<int64_t> scalars)
      : spec(spec), lt(getLibrary()) {
    size_t loops = scalars.size() / (spec.aligns.size() + 1);
    sizes = to_vector(scalars.take_front(loops));
    for (auto [index, align] : enumerate(spec.aligns))
      operands.push_back({to_vector(scalars.slice((index + 1) * loops, loops)),
                          (index < 2 ? spec.factor : spec.result).bits / 8,
                          align});
    // The library takes one batch loop, the longest; `run` walks the others.
    auto batch = ArrayRef(sizes).drop_back(3);
    if (!batch.empty())
      inner = max_element(batch) - batch.begin();
    for (Operand &operand : operands)
      for (int64_t stride : ArrayRef(operand.strides).drop_back(3))
        operand.align = std::gcd(operand.align, stride * operand.bytes);
  }

  Error prepare(const cuda::Device &device) {
    if (Error error = getHandle(device).moveInto(handle))
      return error;
    cores = device.isPartition() ? device.ownCores : 0;
    size_t m = sizes.size() - 3, n = m + 1, k = m + 2;
    const Operand &addend = operands[2];
    bias = operands.size() == 4 && sizes[m] > 1 && addend.strides[m] == 0;
    int status = describe(operands[1], spec.factor, n, k) |
                 describe(operands[0], spec.factor, k, m) |
                 describe(getC(), spec.result, n, m) |
                 describe(operands.back(), spec.result, n, m);

    Handle raw = nullptr;
    status |= lt.createPreference(&raw);
    Owned preference(raw, lt.destroyPreference);
    status |=
        set(lt.setPreference, preference, MaxWorkspace, getWorkspaceBytes()) |
        set(lt.setPreference, preference, ReductionSchemes, SumsInComputeType);
    for (auto [index, matrix] : enumerate(matrices))
      status |= set(lt.setPreference, preference, FirstAlignment + int(index),
                    uint32_t(index == 2 ? std::min(matrix.align, addend.align)
                                        : matrix.align));
    // Of the bias, the choice looks at the address's alignment alone.
    Owned operation = createOperation(reinterpret_cast<char *>(addend.align),
                                      status); // NOLINT
    int found = 0;
    if (!status)
      status = lt.choose(handle, operation.get(), getLayout(0), getLayout(1),
                         getLayout(2), getLayout(3), preference.get(), 1,
                         &heuristic, &found);
    if (!status && !found)
      return fail(BMM_SYSTEM_FAILURE,
                  "cuBLASLt has no algorithm for this product");
    return check(status, "choosing an algorithm");
  }

  Error run(ArrayRef<char *> buffers, void *stream) const override {
    const double doubles[] = {0, 1};
    const float singles[] = {0, 1};
    auto number = [&](bool value) -> const void * {
      return spec.factor.bits == 64 ? static_cast<const void *>(&doubles[value])
                                    : &singles[value];
    };
    auto *workspace = reinterpret_cast<char *>(
        alignAddr(buffers.back(), Align(kWorkspaceAlign))); // NOLINT
    size_t batchRank = sizes.size() - 3;
    int64_t calls = product_of(ArrayRef(sizes).drop_back(3)) /
                    (batchRank ? sizes[inner] : 1);
    for (int64_t call = 0; call < calls; ++call) {
      SmallVector<char *, 4> at(buffers.drop_back());
      for (size_t loop = 0, rest = call; loop < batchRank; ++loop) {
        size_t size = loop == inner ? 1 : sizes[loop];
        for (auto [address, operand] : zip(at, operands))
          address += rest % size * operand.strides[loop] * operand.bytes;
        rest /= size;
      }
      int status = 0;
      Owned operation = createOperation(at[2], status);
      if (!status)
        status = lt.multiply(handle, operation.get(), number(true), at[1],
                             getLayout(0), at[0], getLayout(1),
                             number(&getC() != &operands.back()),
                             at[&getC() - operands.begin()], getLayout(2),
                             at.back(), getLayout(3), heuristic.algorithm,
                             workspace, getWorkspaceBytes(), stream);
      if (status)
        return check(status, "multiplying");
    }
    return Error::success();
  }

private:
  static constexpr int64_t kWorkspaceAlign = 256;

  struct Operand {
    SmallVector<int64_t> strides;
    int64_t bytes, align;
  };
  struct Matrix {
    Owned layout;
    bool transposed;
    int64_t align;
  };

  /// The matrix that is added: the addend, or else the result, times zero.
  const Operand &getC() const { return bias ? operands.back() : operands[2]; }
  Handle getLayout(size_t index) const { return matrices[index].layout.get(); }
  uint64_t getWorkspaceBytes() const {
    return spec.workspaceBytes - kWorkspaceAlign;
  }

  /// Appends the layout of a matrix whose rows and columns follow two loops.
  int describe(const Operand &operand, DLDataType dtype, size_t rows,
               size_t columns) {
    bool transposed =
        (sizes[rows] > 1 && operand.strides[rows] != 1) ||
        (sizes[columns] > 1 && operand.strides[columns] < sizes[rows]);
    if (transposed)
      std::swap(rows, columns);
    int64_t pitch = sizes[columns] > 1 ? operand.strides[columns] : sizes[rows];
    Handle raw = nullptr;
    int status = lt.createLayout(&raw, getType(dtype), sizes[rows],
                                 sizes[columns], pitch);
    matrices.push_back({Owned(raw, lt.destroyLayout), transposed,
                        std::gcd(operand.align, pitch * operand.bytes)});
    if (status || sizes.size() == 3)
      return status;
    const Owned &layout = matrices.back().layout;
    return set(lt.setLayout, layout, BatchCount, int32_t(sizes[inner])) |
           set(lt.setLayout, layout, BatchStride, operand.strides[inner]);
  }

  Owned createOperation(const char *addend, int &status) const {
    bool wide = spec.factor.bits == 64;
    Handle raw = nullptr;
    status |=
        lt.createOperation(&raw,
                           wide        ? ComputeF64
                           : spec.tf32 ? ComputeTF32
                                       : ComputeF32,
                           getType({kDLFloat, uint8_t(wide ? 64 : 32), 1}));
    Owned operation(raw, lt.destroyOperation);
    status |= set(lt.setOperation, operation, TransposeA,
                  int(matrices[0].transposed)) |
              set(lt.setOperation, operation, TransposeB,
                  int(matrices[1].transposed));
    status |= set(lt.setOperation, operation, EpilogueKind,
                  bias ? BiasEpilogue : NoEpilogue);
    if (cores)
      status |= set(lt.setOperation, operation, CoreCount, cores);
    if (bias)
      status |= set(lt.setOperation, operation, BiasPointer, addend);
    return operation;
  }

  CublasSpec spec;
  const Library &lt;
  Handle handle = nullptr;
  SmallVector<int64_t> sizes;
  /// The lhs, the rhs, the addend if there is one, and the result.
  SmallVector<Operand, 4> operands;
  /// The library's A, B, C and D.
  SmallVector<Matrix, 4> matrices;
  size_t inner = 0;
  /// Those of a partition, or 0 for the whole GPU.
  int32_t cores = 0;
  bool bias = false;
  Heuristic heuristic{};
};
} // namespace

Expected<std::unique_ptr<CublasCall>>
CublasCall::create(const CublasSpec &spec, ArrayRef<int64_t> scalars,
                   const cuda::Device &device) {
  if (Error error = openCublas())
    return error;
  cuda::SetUpScope scope(device);
  auto call = std::make_unique<Call>(spec, scalars);
  if (Error error = call->prepare(device))
    return error;
  return call;
}
