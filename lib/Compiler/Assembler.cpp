//===- Assembler.cpp - From PTX to a cubin --------------------------------===//

#include "lib/Compiler/Assembler.h"

#include "llvm/ADT/ScopeExit.h"

#include <dlfcn.h>

using namespace bmmjit;
using namespace llvm;

/// The part of nvJitLink.h that we use.
struct Assembler::Library {
  using Handle = void *;
  struct Text {
    int (*getSize)(Handle, size_t *);
    int (*get)(Handle, char *);

    std::string read(Handle handle) const {
      size_t size = 0;
      getSize(handle, &size);
      std::string text(size, '\0');
      if (size)
        get(handle, text.data());
      return text;
    }
  };

  int (*create)(Handle *, uint32_t, const char *const *);
  int (*addData)(Handle, int, const void *, size_t, const char *);
  int (*complete)(Handle);
  int (*destroy)(Handle *);
  Text cubin, errors, notes;
  unsigned major, minor;

  static std::optional<Library> open(unsigned major);
};

std::optional<Assembler::Library> Assembler::Library::open(unsigned major) {
  std::string name = formatv("libnvJitLink.so.{0}", major);
  void *handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  for (StringRef home : {getEnvironment("CUDA_HOME"), StringRef("/usr/local/cuda")})
    if (!handle && !home.empty())
      handle = dlopen((home + "/lib64/" + name).str().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    return std::nullopt;

  bool complete = true;
  auto resolve = [&]<typename Function>(Function &function, StringRef symbol) {
    std::string versioned = formatv("__nvJitLink{0}_{1}_0", symbol, major);
    function = reinterpret_cast<Function>(dlsym(handle, versioned.c_str()));
    complete = complete && function;
  };
  Library library{.major = major};
  resolve(library.create, "Create");
  resolve(library.addData, "AddData");
  resolve(library.complete, "Complete");
  resolve(library.destroy, "Destroy");
  for (auto [text, symbol] : {std::pair(&library.cubin, "GetLinkedCubin"),
                              {&library.errors, "GetErrorLog"},
                              {&library.notes, "GetInfoLog"}}) {
    resolve(text->get, symbol);
    resolve(text->getSize, std::string(symbol) + "Size");
  }
  if (void *version = dlsym(handle, "nvJitLinkVersion"))
    reinterpret_cast<int (*)(unsigned *, unsigned *)>(version)(&library.major,
                                                               &library.minor);
  return complete ? std::optional(library) : std::nullopt;
}

/// A driver loads cubins from its own major version and from older ones. CUDA 13
/// dropped the GPUs before sm_75.
static const Assembler::Library *findLibrary(const cuda::Device *device) {
  if (!device || (device->driver.version >= 13000 && device->capability >= 75)) {
    static const auto newer = Assembler::Library::open(13);
    if (newer)
      return &*newer;
  }
  if (device && device->capability > 90)
    return nullptr;
  static const auto older = Assembler::Library::open(12);
  return older ? &*older : nullptr;
}

Assembler::Assembler(const cuda::Device *device)
    : device(device), library(findLibrary(device)) {}

std::string Assembler::getIdentity() const {
  if (library)
    return formatv("nvJitLink {0}.{1}", library->major, library->minor);
  return device ? formatv("driver {0}", device->driver.version).str() : "none";
}

constexpr int kNvJitLinkPtx = 2, kDriverPtx = 1;

Expected<std::string> Assembler::assemble(const std::string &ptx,
                                          StringRef target) const {
  if (!isAvailable())
    return fail(BMM_SYSTEM_FAILURE,
                "a cubin needs libnvJitLink.so.12 or .13, which is neither on "
                "the library path nor in CUDA_HOME/lib64");
  if (!library)
    return assembleInDriver(ptx);

  std::string architecture =
      "-arch=" + (device ? device->getArchitecture() : target.str());
  const char *options[] = {architecture.c_str(), "-no-cache", "-verbose", "-Xptxas=-v"};
  Library::Handle handle = nullptr;
  int status = library->create(&handle, std::size(options), options);
  if (!handle)
    return fail(BMM_SYSTEM_FAILURE, "{0} refuses {1}", getIdentity(), architecture);
  scope_exit destroy([&] { library->destroy(&handle); });
  if (!status)
    status = library->addData(handle, kNvJitLinkPtx, ptx.c_str(), ptx.size() + 1, "kernel");
  if (!status)
    status = library->complete(handle);
  if (status)
    return fail(BMM_SYSTEM_FAILURE, "{0} failed with status {1} for {2}: {3}",
                getIdentity(), status, architecture,
                library->errors.read(handle).c_str());
  log(StringRef(library->notes.read(handle).c_str()).trim());
  return library->cubin.read(handle);
}

Expected<std::string> Assembler::assembleInDriver(const std::string &ptx) const {
  const cuda::Driver &driver = device->driver;
  cuda::DeviceScope scope(*device);
  char errors[4096] = {};
  constexpr int kErrorLog = 5, kErrorLogSize = 6;
  int options[] = {kErrorLog, kErrorLogSize};
  void *values[] = {errors, reinterpret_cast<void *>(sizeof errors - 1)};
  cuda::Handle link = nullptr;
  if (Error error = driver.check(driver.linkCreate(2, options, values, &link),
                                 "starting the assembler"))
    return error;
  scope_exit destroy([&] { driver.linkDestroy(link); });
  void *cubin = nullptr;
  size_t size = 0;
  cuda::Result result = driver.linkAddData(link, kDriverPtx, ptx.c_str(), ptx.size() + 1,
                                           "kernel", 0, nullptr, nullptr);
  if (!result)
    result = driver.linkComplete(link, &cubin, &size);
  if (Error error = driver.check(result, Twine("assembling PTX: ") + errors))
    return error;
  return std::string(static_cast<char *>(cubin), size);
}
