bmm_tablegen(Ops.td Dialect.h.inc -gen-dialect-decls -dialect=tile)
bmm_tablegen(Ops.td Dialect.cpp.inc -gen-dialect-defs -dialect=tile)
bmm_tablegen(Ops.td Ops.h.inc -gen-op-decls)
bmm_tablegen(Ops.td Ops.cpp.inc -gen-op-defs)
bmm_tablegen(Ops.td tile-dialect.md -gen-dialect-doc -dialect=tile)
bmm_tablegen(Types.td Enums.h.inc -gen-enum-decls)
bmm_tablegen(Types.td Enums.cpp.inc -gen-enum-defs)
bmm_tablegen(Types.td Types.h.inc -gen-typedef-decls -typedefs-dialect=tile)
bmm_tablegen(Types.td Types.cpp.inc -gen-typedef-defs -typedefs-dialect=tile)
add_public_tablegen_target(BMMTileIncGen)
add_dependencies(BMMTileIncGen BMMDialectIncGen)

add_bmm_library(BMMTileDialect
  SOURCES ComputeOps.cpp Dialect.cpp Grid.cpp KernelOps.cpp MemoryOps.cpp Types.cpp
  DEPENDS BMMTileIncGen
  LINKS BMMDialect MLIRSCFDialect)
