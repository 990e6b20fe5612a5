//===- Interpreter.h - The GIL, and threads at Python's exit ----*- C++ -*-===//
//
// Once Python is finalizing, it ends any other thread that asks for the GIL by
// unwinding it, which C++ frames do not survive. Then `exit` destroys LLVM's
// globals under any compile that still runs. So just before, when the last exit
// handler has returned, we wait for native work to end, and put each daemon
// thread that comes our way to sleep for good.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PYTHON_NATIVE_INTERPRETER_H
#define BMM_PYTHON_NATIVE_INTERPRETER_H

namespace bmm::python {

/// Called once, when the module is imported.
void watchExit();

/// Spans a call of ours that runs Python code.
struct Visit {
  Visit();
  ~Visit();
};

/// Releases the GIL for native work.
struct WithoutGil {
  WithoutGil();
  ~WithoutGil();
};

/// Takes it back for a while, within a WithoutGil of the same thread.
struct WithGil {
  WithGil();
  ~WithGil();
};

} // namespace bmm::python

#endif // BMM_PYTHON_NATIVE_INTERPRETER_H
