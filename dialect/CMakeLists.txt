bmm_tablegen(Ops.td Dialect.h.inc -gen-dialect-decls -dialect=bmm)
bmm_tablegen(Ops.td Dialect.cpp.inc -gen-dialect-defs -dialect=bmm)
bmm_tablegen(Ops.td Ops.h.inc -gen-op-decls)
bmm_tablegen(Ops.td Ops.cpp.inc -gen-op-defs)
bmm_tablegen(Ops.td dialect.md -gen-dialect-doc -dialect=bmm)
bmm_tablegen(Attributes.td Enums.h.inc -gen-enum-decls)
bmm_tablegen(Attributes.td Enums.cpp.inc -gen-enum-defs)
bmm_tablegen(Attributes.td Attributes.h.inc -gen-attrdef-decls)
bmm_tablegen(Attributes.td Attributes.cpp.inc -gen-attrdef-defs)
bmm_tablegen(Interfaces.td Interfaces.h.inc -gen-op-interface-decls)
bmm_tablegen(Interfaces.td Interfaces.cpp.inc -gen-op-interface-defs)
add_public_tablegen_target(BMMDialectIncGen)

add_bmm_library(BMMDialect
  SOURCES Attributes.cpp Braid.cpp Bytecode.cpp Canonicalize.cpp Chain.cpp ComputeOps.cpp
    Dialect.cpp Digits.cpp FusedOp.cpp Groups.cpp IndexingOps.cpp Interfaces.cpp KernelOps.cpp
    LaunchOp.cpp Reductions.cpp ScalarRegion.cpp Signature.cpp ViewOps.cpp
  DEPENDS BMMDialectIncGen
  LINKS MLIRArithDialect MLIRFuncDialect MLIRIR MLIRMathDialect
    MLIRTensorDialect MLIRViewLikeInterface)

add_subdirectory(tile)
