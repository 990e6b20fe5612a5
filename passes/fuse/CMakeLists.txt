add_bmm_pass_library(BMMFuse
  SOURCES ChainBuilder.cpp Chains.cpp Fuse.cpp Gathers.cpp Group.cpp Indexing.cpp IterationSpace.cpp
    Masks.cpp NarrowProducts.cpp Norms.cpp Reductions.cpp RowAnalysis.cpp SharedValues.cpp
    SideProducts.cpp Streaming.cpp Terms.cpp Windows.cpp
  LINKS BMMDecompose MLIRPass MLIRTransforms)
