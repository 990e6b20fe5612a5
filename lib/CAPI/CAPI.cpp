//===- CAPI.cpp - The part of the C API that needs no compiler ------------===//

#include "lib/CAPI/Handles.h"
#include "lib/Runtime/Event.h"
#include "lib/Runtime/Fork.h"
#include "lib/Runtime/Threads.h"

using namespace bmmjit;
using namespace llvm;

struct BmmError {
  BmmErrorKind kind;
  std::string message;
};

static Program &unwrap(BmmProgram *program) {
  return *reinterpret_cast<Program *>(program);
}

static const Program &unwrap(const BmmProgram *program) {
  return *reinterpret_cast<const Program *>(program);
}

BmmError *bmmjit::report(Error error) {
  if (!error)
    return nullptr;
  BmmErrorKind kind = BMM_SYSTEM_FAILURE;
  error = handleErrors(std::move(error), [&](std::unique_ptr<Failure> failure) {
    kind = failure->kind;
    return Error(std::move(failure));
  });
  return new BmmError{kind, toString(std::move(error))};
}

BmmError *bmmjit::report(Expected<std::unique_ptr<Program>> made,
                         BmmProgram **program) {
  *program = made ? reinterpret_cast<BmmProgram *>(made->release()) : nullptr;
  return report(made.takeError());
}

const char *bmmGetVersion() { return BMM_VERSION; }

int bmmGetApiVersion() { return BMM_API_VERSION; }

void bmmSetNumThreads(uint32_t count) { setNumThreads(count); }

uint32_t bmmGetNumThreads() {
  findHostThreads();
  return getNumThreads();
}

BmmErrorKind bmmErrorGetKind(const BmmError *error) { return error->kind; }

const char *bmmErrorGetMessage(const BmmError *error) {
  return error->message.c_str();
}

void bmmErrorDestroy(BmmError *error) { delete error; }

BmmError *bmmProgramLoad(const void *artifact, size_t size,
                         BmmProgram **program) {
  return report(Program::load({static_cast<const char *>(artifact), size}),
                program);
}

void bmmProgramDestroy(BmmProgram *program) {
  delete reinterpret_cast<Program *>(program);
}

size_t bmmProgramGetNumArguments(const BmmProgram *program) {
  return unwrap(program).signs.size();
}

size_t bmmProgramGetNumResults(const BmmProgram *program) {
  return unwrap(program).ties.size();
}

int64_t bmmProgramGetTiedArgument(const BmmProgram *program, size_t result) {
  const Ties &ties = unwrap(program).ties;
  return result < ties.size() ? ties[result] : -1;
}

BmmError *bmmProgramRun(BmmProgram *program, const DLTensor *arguments,
                        size_t numArguments, void *stream,
                        BmmAllocator allocate, void *context) {
  return report(unwrap(program).run({arguments, numArguments},
                                    {stream, allocate, context}));
}

BmmError *bmmProgramRunInto(BmmProgram *program, const DLTensor *arguments,
                            size_t numArguments, const DLTensor *results,
                            size_t numResults, void *stream,
                            BmmAllocator allocate, void *context) {
  return report(unwrap(program).runInto({arguments, numArguments},
                                        {results, numResults},
                                        {stream, allocate, context}));
}

BmmError *bmmProgramPrepare(BmmProgram *program, const DLTensor *arguments,
                            size_t numArguments) {
  return report(unwrap(program).prepare({arguments, numArguments}).takeError());
}

BmmError *bmmProgramGetWorkspaceSize(BmmProgram *program,
                                     const DLTensor *arguments,
                                     size_t numArguments, size_t *bytes) {
  auto executable = unwrap(program).prepare({arguments, numArguments});
  *bytes = executable ? (*executable)->getWorkspaceBytes() : 0;
  return report(executable.takeError());
}

BmmError *bmmProgramDescribe(BmmProgram *program, const DLTensor *arguments,
                             size_t numArguments, BmmStringCallback receive,
                             void *context) {
  Expected<std::string> text =
      unwrap(program).describe({arguments, numArguments});
  if (text)
    receive(context, text->data(), text->size());
  return report(text.takeError());
}

void bmmProgramDescribeModel(const BmmProgram *program,
                             BmmStringCallback receive, void *context) {
  std::string text = unwrap(program).describeModel();
  receive(context, text.data(), text.size());
}

void bmmObserveLaunches(BmmLaunchCallback notify, void *context) {
  getObserver() = {notify, context};
}

BmmError *bmmEventRecord(DLDevice device, void *stream, void *const *followers,
                         size_t numFollowers, BmmEvent **event) {
  *event = nullptr;
  if (device.device_type != kDLCUDA)
    return report(fail(BMM_INVALID_ARGUMENT, "an event needs a CUDA device"));
  DelayForks delay;
  Expected<const cuda::Device *> gpu = cuda::Device::find(device, stream);
  if (!gpu)
    return report(gpu.takeError());
  auto made = cuda::Event::record(**gpu, stream, {followers, numFollowers});
  if (made)
    *event = reinterpret_cast<BmmEvent *>(made->release());
  return report(made.takeError());
}

void bmmEventFinish(BmmEvent *event) {
  std::unique_ptr<cuda::Event> owned(reinterpret_cast<cuda::Event *>(event));
  if (owned)
    owned->wait();
}

uint64_t bmmGetCount(BmmCounter counter) { return getCount(counter); }
