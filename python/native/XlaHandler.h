//===- XlaHandler.h - Programs as custom calls of XLA -----------*- C++ -*-===//
//
// A call's string attribute "source" is its MLIR text, and the others are its
// options, so that a compiled or exported XLA program is complete in itself.
// Its results are the program's and then, if it needs one, the workspace. As a
// result, that is planned by XLA with all other memory, and stays valid in a
// command buffer, which memory from the scratch allocator would not.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PYTHON_NATIVE_XLAHANDLER_H
#define BMM_PYTHON_NATIVE_XLAHANDLER_H

#include "bmm/bmm.hpp"

#include <map>
#include <xla/ffi/api/c_api.h>

namespace bmm::xla {

using Attributes = std::map<std::string_view, std::string_view>;

/// The one program of all calls with these attributes. It lives as long as the
/// process.
Program getProgram(const Attributes &attributes);

XLA_FFI_Error *runOnCpu(XLA_FFI_CallFrame *frame) noexcept;
XLA_FFI_Error *runOnCuda(XLA_FFI_CallFrame *frame) noexcept;

} // namespace bmm::xla

#endif // BMM_PYTHON_NATIVE_XLAHANDLER_H
