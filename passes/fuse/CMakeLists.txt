add_bmm_pass_library(BMMFuse
  SOURCES Fuse.cpp Group.cpp IterationSpace.cpp NarrowProducts.cpp RowAnalysis.cpp
    SharedValues.cpp Terms.cpp
  LINKS BMMAnalysis MLIRPass MLIRTransforms)
