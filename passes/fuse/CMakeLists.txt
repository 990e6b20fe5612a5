add_bmm_pass_library(BMMFuse
  SOURCES Fuse.cpp Group.cpp Indexing.cpp IterationSpace.cpp NarrowProducts.cpp Reductions.cpp RowAnalysis.cpp
    SharedValues.cpp Terms.cpp
  LINKS BMMDecompose MLIRPass MLIRTransforms)
