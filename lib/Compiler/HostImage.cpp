//===- HostImage.cpp - From an object file to bytes that can run ----------===//

#include "lib/Compiler/HostImage.h"

#include "llvm/ExecutionEngine/RuntimeDyld.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/Memory.h"

using namespace bmmjit;
using namespace llvm;

namespace {

/// Lays all sections out in one block, and resolves no outside symbol.
class Image : public RuntimeDyld::MemoryManager,
              public LegacyJITSymbolResolver {
public:
  explicit Image(sys::MemoryBlock memory) : block(memory) {}

  uint8_t *getBase() const { return static_cast<uint8_t *>(block.base()); }
  StringRef getBytes() const {
    return {static_cast<char *>(block.base()), used};
  }

  uint8_t *allocateCodeSection(uintptr_t size, unsigned align, unsigned,
                               StringRef) override {
    size_t begin = alignTo(used, std::max(align, 1u));
    if (begin + size > block.allocatedSize())
      return nullptr;
    used = begin + size;
    return getBase() + begin;
  }
  uint8_t *allocateDataSection(uintptr_t size, unsigned align, unsigned id,
                               StringRef name, bool) override {
    return allocateCodeSection(size, align, id, name);
  }
  void registerEHFrames(uint8_t *, uint64_t, size_t) override {}
  void deregisterEHFrames() override {}
  bool finalizeMemory(std::string *) override { return false; }
  JITSymbol findSymbol(const std::string &) override { return nullptr; }
  JITSymbol findSymbolInLogicalDylib(const std::string &) override {
    return nullptr;
  }

private:
  sys::OwningMemoryBlock block;
  size_t used = 0;
};

} // namespace

Error bmmjit::linkHostImage(StringRef bytes, Binary &binary) {
  auto file = object::ObjectFile::createObjectFile({bytes, binary.name});
  if (!file)
    return file.takeError();
  for (object::SymbolRef symbol : (*file)->symbols())
    if (cantFail(symbol.getFlags()) & object::SymbolRef::SF_Undefined)
      return fail(BMM_SYSTEM_FAILURE,
                  "this CPU has no instruction for {0}; on x86-64, kernels "
                  "need AVX2, FMA and F16C",
                  cantFail(symbol.getName()));

  // Room for the padding between sections, and for stubs.
  std::error_code error;
  Image image(sys::Memory::allocateMappedMemory(
      2 * bytes.size() + (1 << 16), nullptr,
      sys::Memory::MF_READ | sys::Memory::MF_WRITE, error));
  if (error)
    return errorCodeToError(error);
  RuntimeDyld linker(image, image);
  linker.loadObject(**file);
  linker.resolveRelocations();
  if (linker.hasError())
    return fail(BMM_SYSTEM_FAILURE, "cannot link {0}: {1}", binary.name,
                linker.getErrorString());
  binary.code = image.getBytes();
  binary.entry =
      static_cast<uint8_t *>(linker.getSymbolLocalAddress(binary.name)) -
      image.getBase();
  return Error::success();
}
