//===- Module.cpp - bmm_jit._native: the C API for Python -----------------===//

#include "Interpreter.h"
#include "XlaHandler.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <numeric>

namespace nb = nanobind;
using namespace nb::literals;
using bmm::Program;
using bmm::python::Visit, bmm::python::WithGil, bmm::python::WithoutGil;

/// Raises a bmm::Error as one of the exceptions in bmm_jit.errors.
static void translate(const std::exception_ptr &exception, void *) {
  try {
    std::rethrow_exception(exception);
  } catch (const bmm::Error &error) {
    const char *type =
        error.getKind() == BMM_INVALID_PROGRAM      ? "CompileError"
        : error.getKind() == BMM_INVALID_ARGUMENT   ? "ArgumentError"
        : error.getKind() == BMM_INDEX_OUT_OF_RANGE ? "IndexRangeError"
                                                    : "Error";
    std::string_view message = error.what();
    nb::object text = nb::steal(PyUnicode_DecodeUTF8(
        message.data(), Py_ssize_t(message.size()), "replace"));
    PyErr_SetObject(nb::module_::import_("bmm_jit.errors").attr(type).ptr(),
                    text.ptr());
  }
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

static DLTensor unpack(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor"))
    return static_cast<DLManagedTensor *>(
               PyCapsule_GetPointer(capsule.ptr(), "dltensor"))
        ->dl_tensor;
  const auto *managed = static_cast<DLManagedTensorVersioned *>(
      PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
  if (managed && managed->version.major == DLPACK_MAJOR_VERSION)
    return managed->dl_tensor;
  if (managed)
    PyErr_Format(PyExc_BufferError, "it is of DLPack %u, and not of DLPack %d",
                 managed->version.major, DLPACK_MAJOR_VERSION);
  throw nb::python_error();
}

static bool isOnGpu(const DLTensor &tensor) {
  return tensor.device.device_type == kDLCUDA ||
         tensor.device.device_type == kDLCUDAManaged;
}

static size_t countBytes(const DLTensor &tensor) {
  return bmm::Request{0, tensor.device, tensor.dtype, tensor.ndim, tensor.shape}
      .getBytes();
}

namespace {

/// Python objects as DLTensors, which are valid while this lives.
class Views {
public:
  Views(const nb::tuple &arguments, nb::handle framework)
      : framework(framework),
        first(arguments.empty() ? nb::handle(Py_None)
                                : nb::handle(arguments[0])) {
    tensors.reserve(arguments.size());
    for (nb::handle argument : arguments) {
      auto refuse = [&, index = tensors.size()](const std::string &reason) {
        throw bmm::Error(BMM_INVALID_ARGUMENT,
                         "argument " + std::to_string(index) + reason);
      };
      if (!findExchange(argument) && !nb::hasattr(argument, "__dlpack__"))
        refuse(" is a " + std::string(nb::inst_name(argument).c_str()) +
               ", not a DLPack tensor");
      try {
        tensors.push_back(view(argument));
      } catch (const nb::python_error &error) {
        if (!error.matches(PyExc_Exception))
          throw;
        // PyTorch follows its first line with a C++ backtrace.
        std::string text = nb::str(error.value()).c_str();
        refuse(" cannot be passed through DLPack: " +
               text.substr(0, text.find('\n')));
      }
    }
  }

  DLTensor view(nb::handle object) {
    const DLPackExchangeAPI *api = findExchange(object);
    DLTensor tensor{.device = {kDLCPU, 0}};
    if (api && api->dltensor_from_py_object_no_sync(object.ptr(), &tensor))
      throw nb::python_error();
    // A call runs on the framework's stream. Only an export makes that wait for
    // another library's.
    if (!api || (isOnGpu(tensor) && !isOwn(object))) {
      tensor = unpack(
          capsules.emplace_back(framework.attr("export")(object, first)));
      if (isOnGpu(tensor) && !isOwn(object))
        loans.push_back(
            nb::make_tuple(object, capsules.back(), countBytes(tensor)));
    }
    return tensor;
  }

  /// The framework's current stream on the GPU of the first tensor.
  void *getStream() {
    void *stream = nullptr;
    if (tensors.empty() || !isOnGpu(tensors[0]))
      return stream;
    auto [type, ordinal] = tensors[0].device;
    const DLPackExchangeAPI *api = findExchange(first);
    if (!api || type != kDLCUDA || !isOwn(first))
      return PyLong_AsVoidPtr(framework.attr("stream")(first).ptr());
    if (api->current_work_stream(type, ordinal, &stream))
      throw nb::python_error();
    return stream;
  }

  nb::handle framework, first;
  /// Those of the arguments.
  std::vector<DLTensor> tensors;
  /// For each tensor of another library on a GPU, a Loan of bmm_jit._loans.
  std::vector<nb::object> loans;

private:
  bool isOwn(nb::handle object) {
    static const nb::handle name = nb::str("tensor_type").release();
    if (!ownType)
      ownType = framework.attr(name);
    return PyObject_TypeCheck(object.ptr(),
                              reinterpret_cast<PyTypeObject *>(ownType.ptr()));
  }

  nb::object ownType;
  /// A capsule that is never consumed frees its tensor when it dies.
  std::vector<nb::object> capsules;
};

} // namespace

static int64_t countElements(const auto &tensor) {
  return std::reduce(tensor.shape, tensor.shape + tensor.ndim, int64_t(1),
                     std::multiplies());
}

/// Takes results and workspace from the framework's own allocator. If there are
/// `makers`, each returns the tensor whose memory takes one result. The last
/// `outs` of `arguments` are written over by the results instead.
static nb::list run(const Program &program, const nb::tuple &arguments,
                    nb::handle framework, const nb::tuple &makers,
                    size_t outs) {
  static const nb::handle empty = nb::str("empty").release();
  Visit visit;
  Views inputs(arguments, framework);
  void *stream = inputs.getStream();
  auto firstOut =
      inputs.tensors.end() - ptrdiff_t(std::min(outs, arguments.size()));
  Program::Arguments destinations(firstOut, inputs.tensors.end());
  inputs.tensors.erase(firstOut, inputs.tensors.end());
  nb::list results;
  for (size_t result = 0; result < program.getNumResults(); ++result) {
    auto tie = outs ? inputs.tensors.size() + result
                    : size_t(program.getTiedArgument(result));
    results.append(tie < arguments.size() ? nb::object(arguments[tie])
                                          : nb::none());
  }
  nb::object workspace;
  int ordinal = inputs.tensors.empty() ? 0 : inputs.tensors[0].device.device_id;
  auto allocate = [&](const bmm::Request &request) {
    WithGil lock;
    ordinal = request.device.device_id;
    nb::object tensor;
    if (size_t(request.index) < makers.size()) {
      tensor = makers[request.index]();
    } else {
      nb::list sizes;
      for (int32_t dim = 0; dim < request.ndim; ++dim)
        sizes.append(request.shape[dim]);
      tensor = framework.attr(empty)(inputs.first, sizes, request.dtype.code,
                                     request.dtype.bits);
    }
    if (request.index == BMM_WORKSPACE)
      workspace = tensor;
    else
      results[request.index] = tensor;
    DLTensor memory = inputs.view(tensor);
    if (countElements(memory) < countElements(request))
      throw nb::value_error("the tensor for a result is too small");
    return static_cast<char *>(memory.data) + memory.byte_offset;
  };
  {
    WithoutGil unlock;
    program.run(inputs.tensors, stream, allocate,
                outs ? &destinations : nullptr);
  }
  if (!inputs.loans.empty() && results.size())
    nb::module_::import_("bmm_jit._loans")
        .attr("keep")(inputs.loans, ordinal, uintptr_t(stream));
  return results;
}

static uintptr_t recordEvent(int ordinal, uintptr_t stream,
                             const std::vector<uintptr_t> &followers) {
  BmmEvent *event = nullptr;
  bmm::check(bmmEventRecord({kDLCUDA, ordinal},
                            reinterpret_cast<void *>(stream),
                            reinterpret_cast<void *const *>(followers.data()),
                            followers.size(), &event));
  return reinterpret_cast<uintptr_t>(event);
}

static void finishEvent(uintptr_t event) {
  WithoutGil unlock;
  bmmEventFinish(reinterpret_cast<BmmEvent *>(event));
}

/// Calls a member that reads no data, without the GIL.
template <auto Member>
static auto inspect(const Program &program, const nb::tuple &arguments,
                    nb::handle framework) {
  Visit visit;
  Views inputs(arguments, framework);
  WithoutGil unlock;
  return (program.*Member)(inputs.tensors);
}

/// A tensor with no data: its shape and strides, DLPack's type code and bits,
/// and its distance in bytes from an aligned address.
using TensorLayout = std::tuple<std::vector<int64_t>, std::vector<int64_t>,
                                uint8_t, uint8_t, uint64_t>;

/// Like `inspect`, before the tensors exist.
template <auto Member>
static auto inspectLayouts(const Program &program,
                           std::vector<TensorLayout> layouts,
                           std::optional<int> gpu) {
  Program::Arguments arguments;
  for (auto &[shape, strides, code, bits, offset] : layouts) {
    if (shape.size() != strides.size())
      throw nb::value_error("a layout has one stride for each size");
    arguments.push_back({nullptr,
                         {gpu ? kDLCUDA : kDLCPU, gpu.value_or(0)},
                         int32_t(shape.size()),
                         {code, bits, 1},
                         shape.data(),
                         strides.data(),
                         offset});
  }
  WithoutGil unlock;
  return (program.*Member)(arguments);
}

static void exportModel(const std::string &model, const nb::tuple &weights,
                        nb::handle framework, const nb::bytes &path) {
  Visit visit;
  Views views(weights, framework);
  const char *name = path.c_str();
  WithoutGil unlock;
  bmm::check(bmmExport(model.data(), model.size(), views.tensors.data(),
                       views.tensors.size(), name));
}

/// The shape, and DLPack's type code and bits, of a dense tensor.
using TensorType = std::tuple<std::vector<int64_t>, uint8_t, uint8_t>;

/// Compiles a custom call, and returns the bytes of its workspace.
static size_t prepareXlaCall(const bmm::xla::Attributes &attributes,
                             std::vector<TensorType> types,
                             std::optional<int> gpu) {
  Program::Arguments arguments;
  for (auto &[shape, code, bits] : types)
    arguments.push_back({nullptr,
                         {gpu ? kDLCUDA : kDLCPU, gpu.value_or(0)},
                         int32_t(shape.size()),
                         {code, bits, 1},
                         shape.data(),
                         /*strides=*/nullptr,
                         /*byte_offset=*/0});
  WithoutGil unlock;
  return bmm::xla::getProgram(attributes).getWorkspaceSize(arguments);
}

template <void (*Describe)(BmmStringCallback, void *)>
static std::string describe() {
  std::string json;
  Describe(bmm::assignString, &json);
  return json;
}

static std::string_view view(const nb::bytes &bytes) {
  return {bytes.c_str(), bytes.size()};
}

/// Calls `body`, and `notify` before each launch that it makes.
static nb::object observeLaunches(nb::callable notify, nb::callable body) {
  bmm::python::Visit visit;
  bmmObserveLaunches(
      [](void *context, int64_t op) {
        bmm::python::WithGil gil;
        try {
          (*static_cast<nb::callable *>(context))(op);
        } catch (nb::python_error &error) {
          error.discard_as_unraisable("an observer of launches");
        }
      },
      &notify);
  struct Reset {
    ~Reset() { bmmObserveLaunches(nullptr, nullptr); }
  } reset;
  return body();
}

NB_MODULE(_native, module) {
  // Programs that a framework's caches hold at exit are no leak worth a
  // warning.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bmm::python::watchExit();
  module.attr("version") = bmmGetVersion();
  module.def("add_assembler", bmmAddAssembler, "path"_a);
  module.def("set_num_threads", bmmSetNumThreads, "count"_a);
  module.def("get_num_threads", bmmGetNumThreads);
  module.def("counts", [] {
    return std::map<std::string, uint64_t>{
        {"compiles", bmmGetCount(BMM_COMPILES)},
        {"memory_hits", bmmGetCount(BMM_MEMORY_HITS)},
        {"disk_hits", bmmGetCount(BMM_DISK_HITS)},
        {"generated_calls", bmmGetCount(BMM_GENERATED_CALLS)},
        {"cublas_calls", bmmGetCount(BMM_CUBLAS_CALLS)}};
  });
  module.def("describe_system", describe<bmmSystemDescribe>);
  module.def("describe_cache", describe<bmmCacheDescribe>);
  module.def(
      "prune_cache", [](uint64_t bytes) { bmm::check(bmmCachePrune(bytes)); },
      "max_bytes"_a);
  module.def(
      "partition",
      [](const std::string &graph) {
        std::string regions;
        bmm::check(bmmPartition(graph.data(), graph.size(), bmm::assignString,
                                &regions));
        return regions;
      },
      "graph"_a);
  module.def("export", exportModel, "model"_a, "weights"_a, "framework"_a,
             "path"_a);
  module.def("observe_launches", observeLaunches, "notify"_a, "body"_a);
  module.def("record_event", recordEvent, "gpu"_a, "stream"_a, "followers"_a);
  module.def("finish_event", finishEvent, "event"_a);

  module.def("xla_handlers", [] {
    return std::map<std::string, nb::capsule>{
        {"cpu", nb::capsule(reinterpret_cast<void *>(bmm::xla::runOnCpu))},
        {"CUDA", nb::capsule(reinterpret_cast<void *>(bmm::xla::runOnCuda))}};
  });
  module.def("prepare_xla_call", prepareXlaCall, "attributes"_a, "types"_a,
             "gpu"_a.none());

  nb::class_<Program>(module, "Program")
      .def_static(
          "compile",
          [](const nb::bytes &source, const std::string &name,
             const std::map<std::string, std::string> &options) {
            return Program::compile(view(source),
                                    {options.begin(), options.end()}, name);
          },
          "source"_a, "name"_a, "options"_a)
      .def_static(
          "load",
          [](const nb::bytes &bytes) { return Program::load(view(bytes)); },
          "artifact"_a)
      .def("run", run, "arguments"_a, "framework"_a, "makers"_a = nb::tuple(),
           "outs"_a = 0)
      .def_prop_ro("tied_arguments",
                   [](const Program &program) {
                     std::vector<int64_t> ties(program.getNumResults());
                     for (size_t result = 0; result < ties.size(); ++result)
                       ties[result] = program.getTiedArgument(result);
                     return ties;
                   })
      .def("describe_model", &Program::describeModel)
      .def("prepare_layouts", inspectLayouts<&Program::prepare>, "layouts"_a,
           "gpu"_a.none())
      .def("describe_layouts", inspectLayouts<&Program::describe>, "layouts"_a,
           "gpu"_a.none())
      .def("prepare", inspect<&Program::prepare>, "arguments"_a, "framework"_a)
      .def("describe", inspect<&Program::describe>, "arguments"_a,
           "framework"_a);
}
