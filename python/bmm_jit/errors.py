"""The exceptions of bmm_jit."""


class Error(RuntimeError):
    """Any failure. This class itself is raised when the driver or the system refuses."""


class CompileError(Error, ValueError):
    """The IR, an artifact or an option is wrong, or cannot be compiled."""


class ArgumentError(Error, ValueError, TypeError):
    """The tensors of a call do not fit the program."""


class IndexRangeError(ArgumentError, IndexError):
    """On the CPU, an index among a call's data is out of range."""
