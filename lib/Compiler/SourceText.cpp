//===- SourceText.cpp - From a user's bytes to MLIR's parser --------------===//

#include "lib/Compiler/SourceText.h"

#include "lib/Compiler/Limits.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace bmmjit;
using namespace llvm;
namespace fs = sys::fs;

static bool isInWord(char c) {
  return isAlnum(c) || c == '_' || c == '$' || c == '.';
}

/// Removes the first token of `text`, and returns it. It is empty at the end.
static StringRef takeToken(StringRef &text) {
  while ((text = text.ltrim(StringRef(" \t\r\n\0", 5))).starts_with("//"))
    text = text.drop_until([](char c) { return c == '\r' || c == '\n'; });
  size_t length = 1;
  if (text.starts_with("\"")) {
    for (; length < text.size() && text[length] != '"' && text[length] != '\n';
         ++length)
      length += text[length] == '\\';
    ++length;
  } else if (text.starts_with("->") || text.starts_with("<=")) {
    length = 2;
  } else if (!text.empty() &&
             (isInWord(text[0]) || StringRef("%@#!^").contains(text[0]))) {
    length += text.drop_front().take_while(isInWord).size();
  }
  StringRef token = text.take_front(length);
  text = text.drop_front(token.size());
  return token;
}

/// The x's that `token` adds to a shape such as 4x?x[8]xf32, and whether the
/// shape may go on after it.
static std::pair<size_t, bool> readSizes(StringRef token) {
  StringRef sizes = token.take_while(
      [](char c) { return isDigit(c) || StringRef("x?[]").contains(c); });
  return {sizes.count('x'), sizes.size() == token.size()};
}

std::optional<Excess> bmmjit::findExcess(StringRef text) {
  size_t depth = 0, rank = 0, terms = 0;
  // The depth outside the affine map that is being read.
  std::optional<size_t> affine;
  for (StringRef rest = text; !rest.empty();) {
    StringRef token = takeToken(rest);
    size_t offset = token.data() - text.data();
    auto [sizes, goesOn] = readSizes(token);
    rank += sizes;
    if ((!goesOn || rest.empty()) && rank > kMaxRank)
      return Excess{offset,
                    describeExcess(rank, "dimensions of a tensor", kMaxRank)};
    if (!goesOn)
      rank = 0;

    if (token == "(" || token == "[" || token == "{" || token == "<") {
      if (++depth > kMaxBrackets)
        return Excess{offset, formatv("brackets are nested more than {0} deep",
                                      kMaxBrackets)};
    } else if (token == ")" || token == "]" || token == "}" || token == ">") {
      depth -= depth > 0;
      if (affine == depth)
        affine.reset();
    } else if (!affine && (token == "affine_map" || token == "affine_set")) {
      affine = depth;
      terms = 0;
    } else if (affine && token != "," && ++terms > kMaxAffineTerms) {
      return Excess{
          offset,
          formatv(
              "an affine map has more than {0} names, numbers and operators",
              kMaxAffineTerms)};
    }
  }
  return std::nullopt;
}

/// Bytecode holds affine maps as text, each ended by a zero.
static std::optional<Excess> findExcessInBytecode(StringRef bytes) {
  for (size_t at = 0; (at = bytes.find("affine_", at)) != StringRef::npos;) {
    StringRef text = bytes.slice(at, bytes.find('\0', at));
    if (std::optional<Excess> excess = findExcess(text))
      return excess;
    at += text.size();
  }
  return std::nullopt;
}

Expected<std::string> bmmjit::decodeSource(StringRef bytes, StringRef name) {
  if (bytes.size() > kMaxBytes)
    return fail(BMM_INVALID_PROGRAM,
                "{0}: error: the source is longer than {1} MiB; pass large "
                "constants as arguments",
                name, kMaxBytes >> 20);
  if (mlir::isBytecode(MemoryBufferRef(bytes, name))) {
    if (std::optional<Excess> excess = findExcessInBytecode(bytes))
      return fail(BMM_INVALID_PROGRAM, "{0}: error: {1}", name,
                  excess->message);
    return bytes.str();
  }

  std::string text;
  bytes.consume_front("\xEF\xBB\xBF");
  if (!hasUTF16ByteOrderMark({bytes.data(), bytes.size()}))
    text = bytes;
  else if (std::string aligned = bytes.str();
           !convertUTF16ToUTF8String({aligned.data(), aligned.size()}, text))
    return fail(BMM_INVALID_PROGRAM,
                "{0}: error: the source begins as UTF-16 does, but is not that",
                name);
  if (std::optional<Excess> excess = findExcess(text))
    return fail(BMM_INVALID_PROGRAM, "{0}:{1}: error: {2}", name,
                StringRef(text).take_front(excess->offset).count('\n') + 1,
                excess->message);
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
