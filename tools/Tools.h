//===- Tools.h - The tools' entry points ------------------------*- C++ -*-===//
//
// The tools live in libbmm, so that an installation holds LLVM once.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_TOOLS_TOOLS_H
#define BMM_TOOLS_TOOLS_H

#include "bmm/bmm.h"

extern "C" {
BMM_API int bmmLspServerMain(int argc, char **argv);
BMM_API int bmmOptMain(int argc, char **argv);
BMM_API int bmmRunMain(int argc, char **argv);
}

#endif // BMM_TOOLS_TOOLS_H
