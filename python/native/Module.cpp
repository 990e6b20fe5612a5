//===- Module.cpp - bmm_jit._native: the C API for Python -----------------===//

#include "bmm/bmm.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <memory>
#include <vector>

namespace nb = nanobind;
using namespace nb::literals;

[[noreturn]] static void raise(const char *type, const std::string &message) {
  nb::str text = nb::steal<nb::str>(PyUnicode_DecodeUTF8(
      message.data(), Py_ssize_t(message.size()), "replace"));
  PyErr_SetObject(nb::module_::import_("bmm_jit.errors").attr(type).ptr(),
                  text.ptr());
  throw nb::python_error();
}

static void check(BmmError *raw) {
  if (!raw)
    return;
  std::unique_ptr<BmmError, decltype(&bmmErrorDestroy)> error(raw,
                                                              bmmErrorDestroy);
  BmmErrorKind kind = bmmErrorGetKind(raw);
  raise(kind == BMM_INVALID_PROGRAM    ? "CompileError"
        : kind == BMM_INVALID_ARGUMENT ? "ArgumentError"
                                       : "Error",
        bmmErrorGetMessage(raw));
}

/// DLPack's table of C functions for the type of `tensor`, if it has one.
static const DLPackExchangeAPI *findExchange(nb::handle tensor) {
  static const nb::handle name = nb::str("__dlpack_c_exchange_api__").release();
  nb::object capsule = nb::getattr(tensor.type(), name, nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
    return nullptr;
  const auto *api = static_cast<DLPackExchangeAPI *>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return api->header.version.major == DLPACK_MAJOR_VERSION &&
                 api->dltensor_from_py_object_no_sync
             ? api
             : nullptr;
}

namespace {

/// Python objects as DLTensors, which are valid while this lives.
class Views {
public:
  explicit Views(nb::handle framework) : framework(framework) {}

  void *add(nb::handle object) {
    DLTensor &tensor = tensors.emplace_back();
    if (const DLPackExchangeAPI *api = findExchange(object)) {
      if (api->dltensor_from_py_object_no_sync(object.ptr(), &tensor))
        throw nb::python_error();
    } else {
      // A capsule that is never consumed frees its tensor when it dies.
      PyObject *capsule =
          capsules.emplace_back(framework.attr("export")(object)).ptr();
      if (PyCapsule_IsValid(capsule, "dltensor_versioned"))
        tensor = static_cast<DLManagedTensorVersioned *>(
                     PyCapsule_GetPointer(capsule, "dltensor_versioned"))
                     ->dl_tensor;
      else if (void *managed = PyCapsule_GetPointer(capsule, "dltensor"))
        tensor = static_cast<DLManagedTensor *>(managed)->dl_tensor;
      else
        throw nb::python_error();
    }
    return static_cast<char *>(tensor.data) + tensor.byte_offset;
  }

  void addArguments(const nb::tuple &arguments) {
    for (nb::handle argument : arguments) {
      if (!findExchange(argument) && !nb::hasattr(argument, "__dlpack__"))
        raise("ArgumentError", "argument " + std::to_string(tensors.size()) +
                                   " is a " + nb::inst_name(argument).c_str() +
                                   ", not a DLPack tensor");
      add(argument);
    }
  }

  nb::handle framework;
  std::vector<DLTensor> tensors;

private:
  std::vector<nb::object> capsules;
};

/// Takes results and workspace from the framework's own allocator.
struct Allocator {
  static void *allocate(void *context, int32_t index, DLDevice,
                        DLDataType dtype, int32_t ndim, const int64_t *shape) {
    nb::gil_scoped_acquire lock;
    auto &self = *static_cast<Allocator *>(context);
    try {
      nb::list sizes;
      for (int32_t dim = 0; dim < ndim; ++dim)
        sizes.append(shape[dim]);
      nb::object tensor = self.views.framework.attr("empty")(
          self.like, sizes, dtype.code, dtype.bits);
      if (index == BMM_WORKSPACE)
        self.workspace = tensor;
      else
        self.results.append(tensor);
      return self.views.add(tensor);
    } catch (...) {
      self.exception = std::current_exception();
      return nullptr;
    }
  }

  Views views;
  nb::handle like;
  nb::list results;
  nb::object workspace;
  std::exception_ptr exception;
};

class Program {
public:
  static Program compile(const nb::bytes &source, const std::string &name,
                         const std::map<std::string, std::string> &options) {
    std::vector<BmmOption> list;
    list.reserve(options.size());
    for (const auto &[option, value] : options)
      list.push_back({option.c_str(), value.c_str()});
    BmmProgram *raw = nullptr;
    check(bmmProgramCompile(source.c_str(), source.size(), name.c_str(),
                            list.data(), list.size(), &raw));
    return Program(raw);
  }

  static Program load(const nb::bytes &artifact) {
    BmmProgram *raw = nullptr;
    check(bmmProgramLoad(artifact.c_str(), artifact.size(), &raw));
    return Program(raw);
  }

  nb::list run(const nb::tuple &arguments, nb::handle framework) {
    nb::handle first =
        arguments.empty() ? nb::none() : nb::handle(arguments[0]);
    Allocator allocator{Views(framework), first};
    check(
        call(arguments, framework, [&](const DLTensor *tensors, size_t count) {
          void *stream =
              count ? getStream(first, tensors[0].device, framework) : nullptr;
          nb::gil_scoped_release unlock;
          BmmError *error = bmmProgramRun(program.get(), tensors, count, stream,
                                          Allocator::allocate, &allocator);
          if (allocator.exception) {
            bmmErrorDestroy(error);
            std::rethrow_exception(allocator.exception);
          }
          return error;
        }));
    return allocator.results;
  }

  void prepare(const nb::tuple &arguments, nb::handle framework) {
    check(
        call(arguments, framework, [&](const DLTensor *tensors, size_t count) {
          nb::gil_scoped_release unlock;
          return bmmProgramPrepare(program.get(), tensors, count);
        }));
  }

  std::string describe(const nb::tuple &arguments, nb::handle framework) {
    std::string json;
    auto receive = [](void *context, const char *text, size_t size) {
      static_cast<std::string *>(context)->assign(text, size);
    };
    check(
        call(arguments, framework, [&](const DLTensor *tensors, size_t count) {
          return bmmProgramDescribe(program.get(), tensors, count, receive,
                                    &json);
        }));
    return json;
  }

private:
  explicit Program(BmmProgram *raw) : program(raw, bmmProgramDestroy) {}

  template <typename Function>
  static BmmError *call(const nb::tuple &arguments, nb::handle framework,
                        Function function) {
    Views views(framework);
    views.addArguments(arguments);
    return function(views.tensors.data(), views.tensors.size());
  }

  static void *getStream(nb::handle tensor, DLDevice device,
                         nb::handle framework) {
    void *stream = nullptr;
    if (device.device_type != kDLCUDA && device.device_type != kDLCUDAManaged)
      return stream;
    const DLPackExchangeAPI *api = findExchange(tensor);
    if (!api)
      return PyLong_AsVoidPtr(framework.attr("stream")(tensor).ptr());
    if (api->current_work_stream(device.device_type, device.device_id, &stream))
      throw nb::python_error();
    return stream;
  }

  std::shared_ptr<BmmProgram> program;
};

} // namespace

NB_MODULE(_native, module) {
  // Programs that a framework's caches hold at exit are no leak worth a
  // warning.
  nb::set_leak_warnings(false);
  module.attr("version") = bmmGetVersion();
  module.def("add_assembler", bmmAddAssembler, "path"_a);
  module.def("counts", [] {
    return std::map<std::string, uint64_t>{
        {"compiles", bmmGetCount(BMM_COMPILES)},
        {"memory_hits", bmmGetCount(BMM_MEMORY_HITS)},
        {"disk_hits", bmmGetCount(BMM_DISK_HITS)},
        {"generated_calls", bmmGetCount(BMM_GENERATED_CALLS)},
        {"cublas_calls", bmmGetCount(BMM_CUBLAS_CALLS)}};
  });
  nb::class_<Program>(module, "Program")
      .def_static("compile", &Program::compile, "source"_a, "name"_a,
                  "options"_a)
      .def_static("load", &Program::load, "artifact"_a)
      .def("run", &Program::run, "arguments"_a, "framework"_a)
      .def("prepare", &Program::prepare, "arguments"_a, "framework"_a)
      .def("describe", &Program::describe, "arguments"_a, "framework"_a);
}
