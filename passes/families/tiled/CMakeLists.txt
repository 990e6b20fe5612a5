add_bmm_pass_library(BMMTiledFamily
  SOURCES ClusterSum.cpp GroupTable.cpp Layouts.cpp Outlet.cpp Pipeline.cpp PipelineLayout.cpp
    PipelinedFamily.cpp Relay.cpp Runs.cpp SideProduct.cpp TileEpilogue.cpp TileKernel.cpp TileOrder.cpp TiledFamily.cpp
    WarpTile.cpp
  LINKS BMMFamily BMMLower BMMTileDialect)
