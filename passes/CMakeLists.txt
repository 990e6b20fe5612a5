bmm_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name BMM)
bmm_tablegen(Passes.td passes.md -gen-pass-doc)
add_public_tablegen_target(BMMPassesIncGen)

# The plugin holds the objects of all these libraries, and each is installed.
function(add_bmm_pass_library name)
  add_bmm_library(${name} ${ARGN} DEPENDS BMMPassesIncGen BMMTileIncGen)
  set_property(GLOBAL APPEND PROPERTY BMM_PASS_LIBRARIES ${name})
endfunction()

# Each uses only those before it.
foreach(folder analysis import decompose fuse bufferize lower families schedule outline generate)
  add_subdirectory(${folder})
endforeach()
