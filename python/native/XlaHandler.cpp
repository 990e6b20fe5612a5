//===- XlaHandler.cpp - Programs as custom calls of XLA -------------------===//

#include "XlaHandler.h"

#include <deque>
#include <mutex>
#include <span>
#include <unordered_map>
#include <unordered_set>

using namespace bmm;

namespace {
/// Follows the rule of a program's plans: few of those that are new are kept,
/// and many of those that have come back after they were dropped.
struct Programs {
  void add(const std::string &key, const Program &program) {
    // A program is quick to make again from cached kernels.
    constexpr size_t kMaxNewcomers = 512, kMaxRegulars = 4096;
    std::hash<std::string> hash;
    bool isBack = dropped.erase(hash(key));
    auto &queue = isBack ? regulars : newcomers;
    queue.push_back(&byKey.emplace(key, program).first->first);
    if (queue.size() <= (isBack ? kMaxRegulars : kMaxNewcomers))
      return;
    if (dropped.size() >= kMaxRegulars)
      dropped.clear();
    dropped.insert(hash(*queue.front()));
    byKey.erase(byKey.find(*queue.front()));
    queue.pop_front();
  }

  std::unordered_map<std::string, Program> byKey;
  std::deque<const std::string *> newcomers, regulars;
  std::unordered_set<size_t> dropped;
};
} // namespace

Program xla::getProgram(const Attributes &attributes) {
  std::string key;
  for (auto [name, value] : attributes)
    for (std::string_view part : {name, value})
      key.append(std::to_string(part.size())).append(":").append(part);

  // Never destroyed: XLA's threads may still run at exit.
  static auto &programs = *new Programs;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (auto known = programs.byKey.find(key); known != programs.byKey.end())
    return known->second;
  std::string_view source;
  Program::Options options;
  for (auto [name, value] : attributes) {
    if (name == "source")
      source = value;
    else
      options.emplace_back(name, value);
  }
  Program program = Program::compile(source, options, "<jax>");
  programs.add(key, program);
  return program;
}

static xla::Attributes getAttributes(const XLA_FFI_Attrs &attrs) {
  auto view = [](const void *text) {
    const auto *span = static_cast<const XLA_FFI_ByteSpan *>(text);
    return std::string_view(span->ptr, span->len);
  };
  xla::Attributes attributes;
  for (int64_t index = 0; index < attrs.size; ++index)
    if (attrs.types[index] == XLA_FFI_AttrType_STRING)
      attributes[view(attrs.names[index])] = view(attrs.attrs[index]);
  return attributes;
}

static DLDataType getDataType(XLA_FFI_DataType type) {
  static constexpr std::pair<XLA_FFI_DataType, DLDataType> kTypes[] = {
      {XLA_FFI_DataType_F16, {kDLFloat, 16, 1}},
      {XLA_FFI_DataType_BF16, {kDLBfloat, 16, 1}},
      {XLA_FFI_DataType_F32, {kDLFloat, 32, 1}},
      {XLA_FFI_DataType_F64, {kDLFloat, 64, 1}},
      {XLA_FFI_DataType_PRED, {kDLBool, 8, 1}},
      {XLA_FFI_DataType_F8E4M3FN, {kDLFloat8_e4m3fn, 8, 1}},
      {XLA_FFI_DataType_F8E5M2, {kDLFloat8_e5m2, 8, 1}},
      {XLA_FFI_DataType_U8, {kDLUInt, 8, 1}},
      {XLA_FFI_DataType_U16, {kDLUInt, 16, 1}},
      {XLA_FFI_DataType_U32, {kDLUInt, 32, 1}},
      {XLA_FFI_DataType_U64, {kDLUInt, 64, 1}},
      {XLA_FFI_DataType_S8, {kDLInt, 8, 1}},
      {XLA_FFI_DataType_S16, {kDLInt, 16, 1}},
      {XLA_FFI_DataType_S32, {kDLInt, 32, 1}},
      {XLA_FFI_DataType_S64, {kDLInt, 64, 1}}};
  for (auto [theirs, ours] : kTypes)
    if (theirs == type)
      return ours;
  throw Error(BMM_INVALID_ARGUMENT,
              "no support for XLA's type " + std::to_string(type));
}

static std::span<XLA_FFI_Buffer *> getBuffers(void **buffers, int64_t count) {
  return {reinterpret_cast<XLA_FFI_Buffer **>(buffers), size_t(count)};
}

static void run(const XLA_FFI_CallFrame &frame, DLDevice device, void *stream) {
  Program program = xla::getProgram(getAttributes(frame.attrs));
  Program::Arguments arguments;
  for (XLA_FFI_Buffer *buffer : getBuffers(frame.args.args, frame.args.size))
    arguments.push_back({buffer->data, device, int32_t(buffer->rank),
                         getDataType(buffer->dtype), buffer->dims,
                         /*strides=*/nullptr, /*byte_offset=*/0});

  std::span results = getBuffers(frame.rets.rets, frame.rets.size);
  program.run(arguments, stream, [&](const Request &request) {
    size_t index = request.index == BMM_WORKSPACE ? program.getNumResults()
                                                  : size_t(request.index);
    if (index < results.size()) {
      const XLA_FFI_Buffer &buffer = *results[index];
      Request planned{request.index, device, getDataType(buffer.dtype),
                      int32_t(buffer.rank), buffer.dims};
      if (request.getBytes() <= planned.getBytes())
        return buffer.data;
    }
    throw Error(BMM_INVALID_ARGUMENT,
                "XLA planned too little memory for this call; it was lowered "
                "for another device, or by another version of bmm-jit");
  });
}

/// XLA asks for this when a handler is registered, by a call that runs nothing.
static bool answerMetadataQuery(const XLA_FFI_CallFrame &frame) {
  XLA_FFI_Extension_Base *extension = frame.extension_start;
  if (!extension || extension->type != XLA_FFI_Extension_Metadata)
    return false;
  XLA_FFI_Metadata &metadata =
      *reinterpret_cast<XLA_FFI_Metadata_Extension *>(extension)->metadata;
  metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr,
                          XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
  // A run only queues kernels, and always the same ones.
  metadata.traits = XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
  metadata.state_type_id = XLA_FFI_UNKNOWN_TYPE_ID;
  return true;
}

static XLA_FFI_Error_Code getErrorCode(const std::exception &exception) {
  const auto *ours = dynamic_cast<const Error *>(&exception);
  if (!ours || ours->getKind() == BMM_SYSTEM_FAILURE)
    return XLA_FFI_Error_Code_INTERNAL;
  return ours->getKind() == BMM_OUT_OF_MEMORY
             ? XLA_FFI_Error_Code_RESOURCE_EXHAUSTED
             : XLA_FFI_Error_Code_INVALID_ARGUMENT;
}

static XLA_FFI_Error *runOrReport(const XLA_FFI_CallFrame &frame,
                                  DLDevice device, void *stream) {
  try {
    run(frame, device, stream);
    return nullptr;
  } catch (const std::exception &exception) {
    std::string message = std::string("bmm-jit: ") + exception.what();
    XLA_FFI_Error_Create_Args error{XLA_FFI_Error_Create_Args_STRUCT_SIZE,
                                    nullptr, message.c_str(),
                                    getErrorCode(exception)};
    return frame.api->XLA_FFI_Error_Create(&error);
  }
}

XLA_FFI_Error *xla::runOnCpu(XLA_FFI_CallFrame *frame) noexcept {
  if (answerMetadataQuery(*frame))
    return nullptr;
  return runOrReport(*frame, {kDLCPU, 0}, nullptr);
}

XLA_FFI_Error *xla::runOnCuda(XLA_FFI_CallFrame *frame) noexcept {
  if (answerMetadataQuery(*frame))
    return nullptr;
  XLA_FFI_Stream_Get_Args queue{XLA_FFI_Stream_Get_Args_STRUCT_SIZE, nullptr,
                                frame->ctx, nullptr};
  if (XLA_FFI_Error *error = frame->api->XLA_FFI_Stream_Get(&queue))
    return error;
  XLA_FFI_DeviceOrdinal_Get_Args gpu{XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE,
                                     nullptr, frame->ctx, 0};
  if (XLA_FFI_Error *error = frame->api->XLA_FFI_DeviceOrdinal_Get(&gpu))
    return error;
  return runOrReport(*frame, {kDLCUDA, gpu.device_ordinal}, queue.stream);
}
