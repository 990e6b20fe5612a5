//===- bmm.hpp - The C API, with ownership and exceptions -------*- C++ -*-===//
//
// Header-only, in C++17. bmm.h says what each call does.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_BMM_HPP
#define BMM_BMM_HPP

#include "bmm/bmm.h"

#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace bmm {

class Error : public std::runtime_error {
public:
  Error(BmmErrorKind kind, const std::string &message)
      : std::runtime_error(message), kind(kind) {}

  BmmErrorKind getKind() const { return kind; }

private:
  BmmErrorKind kind;
};

/// Destroys `error` and throws it as an Error, unless it is null.
inline void check(BmmError *error) {
  std::unique_ptr<BmmError, void (*)(BmmError *)> owned(error, bmmErrorDestroy);
  if (error)
    throw Error(bmmErrorGetKind(error), bmmErrorGetMessage(error));
}

/// A BmmStringCallback whose context is a std::string.
inline void assignString(void *string, const char *text, size_t size) {
  static_cast<std::string *>(string)->assign(text, size);
}

/// The memory that a run asks for: a BmmAllocator's arguments.
struct Request {
  /// The number of a result, or BMM_WORKSPACE.
  int32_t index;
  DLDevice device;
  DLDataType dtype;
  int32_t ndim;
  const int64_t *shape;

  size_t getBytes() const {
    size_t bytes = dtype.bits / 8;
    for (int32_t dim = 0; dim < ndim; ++dim)
      bytes *= size_t(shape[dim]);
    return bytes;
  }
};

/// Copies share one BmmProgram. All members may be called from any thread.
class Program {
public:
  using Arguments = std::vector<DLTensor>;
  using Options = std::vector<std::pair<std::string, std::string>>;

  /// Not in libbmm_runtime.
  static Program compile(std::string_view source, const Options &options = {},
                         const std::string &name = "<source>") {
    std::vector<BmmOption> list;
    list.reserve(options.size());
    for (const auto &[option, value] : options)
      list.push_back({option.c_str(), value.c_str()});
    BmmProgram *raw = nullptr;
    check(bmmProgramCompile(source.data(), source.size(), name.c_str(),
                            list.data(), list.size(), &raw));
    return Program(raw);
  }

  static Program load(std::string_view artifact) {
    BmmProgram *raw = nullptr;
    check(bmmProgramLoad(artifact.data(), artifact.size(), &raw));
    return Program(raw);
  }

  BmmProgram *get() const { return program.get(); }
  size_t getNumArguments() const { return bmmProgramGetNumArguments(get()); }
  size_t getNumResults() const { return bmmProgramGetNumResults(get()); }

  int64_t getTiedArgument(size_t result) const {
    return bmmProgramGetTiedArgument(get(), result);
  }

  /// `allocate` maps a Request to a pointer. What it throws passes through.
  /// With `results`, this is bmmProgramRunInto.
  template <typename Allocate>
  void run(const Arguments &arguments, void *stream, Allocate &&allocate,
           const Arguments *results = nullptr) const {
    struct Context {
      Allocate &allocate;
      std::exception_ptr exception;
    } context{allocate, nullptr};
    auto forward = [](void *raw, int32_t index, DLDevice device,
                      DLDataType dtype, int32_t ndim,
                      const int64_t *shape) -> void * {
      auto &self = *static_cast<Context *>(raw);
      try {
        return self.allocate(Request{index, device, dtype, ndim, shape});
      } catch (...) {
        self.exception = std::current_exception();
        return nullptr;
      }
    };
    BmmError *error =
        results ? bmmProgramRunInto(get(), arguments.data(), arguments.size(),
                                    results->data(), results->size(), stream,
                                    forward, &context)
                : bmmProgramRun(get(), arguments.data(), arguments.size(),
                                stream, forward, &context);
    if (context.exception) {
      bmmErrorDestroy(error);
      std::rethrow_exception(context.exception);
    }
    check(error);
  }

  void prepare(const Arguments &arguments) const {
    check(bmmProgramPrepare(get(), arguments.data(), arguments.size()));
  }

  size_t getWorkspaceSize(const Arguments &arguments) const {
    size_t bytes = 0;
    check(bmmProgramGetWorkspaceSize(get(), arguments.data(), arguments.size(),
                                     &bytes));
    return bytes;
  }

  std::string describe(const Arguments &arguments) const {
    std::string json;
    check(bmmProgramDescribe(get(), arguments.data(), arguments.size(),
                             assignString, &json));
    return json;
  }

  std::string describeModel() const {
    std::string json;
    bmmProgramDescribeModel(get(), assignString, &json);
    return json;
  }

private:
  explicit Program(BmmProgram *raw) : program(raw, bmmProgramDestroy) {}

  std::shared_ptr<BmmProgram> program;
};

} // namespace bmm

#endif // BMM_BMM_HPP
