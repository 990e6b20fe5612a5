find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "No Python 3.11+ with nanobind: bmm_jit will not be built")
  return()
endif()

set(native native/Interpreter.cpp native/Module.cpp native/XlaHandler.cpp)
nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS ${native})
target_link_libraries(_native PRIVATE bmm)

# build/python is a folder for sys.path: the sources, by links, the module, and
# the metadata through which PyTorch finds the backend.
set(package ${CMAKE_CURRENT_BINARY_DIR}/bmm_jit)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS bmm_jit/*)
list(FILTER sources EXCLUDE REGEX __pycache__)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/bmm_jit.dist-info)
file(WRITE ${metadata}/METADATA
  "Metadata-Version: 2.1\nName: bmm-jit\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
  "[torch_dynamo_backends]\nbmm = bmm_jit.torch:backend\n"
  "bmm_inductor = bmm_jit.torch:inductor_backend\n")

# A wheel takes this component alone, and the Python files from the sources.
set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS _native bmm
  LIBRARY DESTINATION bmm_jit COMPONENT wheel EXCLUDE_FROM_ALL NAMELINK_SKIP)

# nanobind's stable ABI starts at Python 3.12. With this second module, a wheel
# that 3.11 builds serves every later Python, which passes over the first.
set(BMM_ABI3_HEADERS "" CACHE PATH "The headers of Python 3.12 or newer")
if(BMM_ABI3_HEADERS)
  set(Python_INCLUDE_DIRS ${BMM_ABI3_HEADERS})
  nanobind_build_library(nanobind-static-abi3 AS_SYSINCLUDE)
  target_compile_definitions(nanobind-static-abi3 PUBLIC Py_LIMITED_API=0x030C0000)
  add_library(_native_abi3 MODULE EXCLUDE_FROM_ALL ${native})
  target_link_libraries(_native_abi3 PRIVATE bmm nanobind-static-abi3)
  set_target_properties(_native_abi3 PROPERTIES
    PREFIX "" OUTPUT_NAME _native.abi3 INSTALL_RPATH $ORIGIN)
  install(TARGETS _native_abi3 LIBRARY DESTINATION bmm_jit COMPONENT abi3 EXCLUDE_FROM_ALL)
endif()
