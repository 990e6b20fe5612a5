add_bmm_pass_library(BMMFamily
  SOURCES Costs.cpp Family.cpp Workload.cpp
  LINKS BMMAnalysis)

add_subdirectory(tiled)

add_library(BMMFamilies INTERFACE)
foreach(family Braid Chain Cpu Cublas Mma Row Scatter Simt Stream Wgmma)
  string(TOLOWER ${family} folder)
  add_subdirectory(${folder})
  target_link_libraries(BMMFamilies INTERFACE BMM${family}Family)
endforeach()
