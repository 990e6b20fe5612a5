//===- SourceText.cpp - From a user's bytes to MLIR's parser --------------===//

#include "lib/Compiler/SourceText.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace bmmjit;
using namespace llvm;
namespace fs = sys::fs;

constexpr size_t kMaxBytes = 64 << 20;
constexpr int kMaxNesting = 256;

/// Where the brackets of `text` first nest too deeply, if they do.
static std::optional<size_t> findDeepNesting(StringRef text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    StringRef rest = text.substr(at);
    if (rest.starts_with("//")) {
      at = std::min(text.find_first_of("\r\n", at), text.size());
    } else if (rest[0] == '"') {
      for (++at; at < text.size() && text[at] != '"' && text[at] != '\n'; ++at)
        at += text[at] == '\\';
    } else if (rest.starts_with("->") || rest.starts_with("<=")) {
      ++at;
    } else if (is_contained({')', ']', '}', '>'}, rest[0])) {
      depth = std::max(depth - 1, 0);
    } else if (is_contained({'(', '[', '{', '<'}, rest[0])) {
      if (++depth > kMaxNesting)
        return at;
    }
  }
  return std::nullopt;
}

Expected<std::string> bmmjit::decodeSource(StringRef bytes, StringRef name) {
  if (bytes.size() > kMaxBytes)
    return fail(BMM_INVALID_PROGRAM,
                "{0}: error: the source is longer than {1} MiB; pass large "
                "constants as arguments",
                name, kMaxBytes >> 20);
  if (mlir::isBytecode(MemoryBufferRef(bytes, name)))
    return bytes.str();

  std::string text;
  bytes.consume_front("\xEF\xBB\xBF");
  if (!hasUTF16ByteOrderMark({bytes.data(), bytes.size()}))
    text = bytes;
  else if (std::string aligned = bytes.str();
           !convertUTF16ToUTF8String({aligned.data(), aligned.size()}, text))
    return fail(BMM_INVALID_PROGRAM,
                "{0}: error: the source begins as UTF-16 does, but is not that",
                name);
  if (std::optional<size_t> at = findDeepNesting(text))
    return fail(BMM_INVALID_PROGRAM,
                "{0}:{1}: error: brackets are nested more than {2} deep", name,
                StringRef(text).take_front(*at).count('\n') + 1, kMaxNesting);
  return text;
}

Expected<std::string> bmmjit::readSource(StringRef path) {
  bool piped = path == "-";
  Expected<fs::file_t> file =
      piped ? fs::getStdinHandle() : fs::openNativeFileForRead(path);
  if (!file)
    return fail(BMM_SYSTEM_FAILURE, "cannot open input file '{0}': {1}", path,
                toString(file.takeError()));
  scope_exit close([&] {
    if (!piped)
      (void)fs::closeFile(*file);
  });

  // A pipe has no size to ask for, and need have no end.
  std::string bytes;
  std::vector<char> chunk(fs::DefaultReadChunkSize);
  for (size_t count = 1; count && bytes.size() <= kMaxBytes;) {
    if (Error error = fs::readNativeFile(*file, chunk).moveInto(count))
      return createFileError(path, std::move(error));
    bytes.append(chunk.data(), count);
  }
  return decodeSource(bytes, piped ? "<stdin>" : path);
}
