add_bmm_pass_library(BMMFuse
  SOURCES BlockFuser.cpp BraidBuilder.cpp Braids.cpp ChainBuilder.cpp Chains.cpp Choices.cpp
    Elements.cpp Epilogues.cpp Fields.cpp FreshTables.cpp Fuse.cpp GatheredSums.cpp Gathers.cpp
    Group.cpp Grouping.cpp Indexing.cpp Inserts.cpp IterationSpace.cpp Lookups.cpp Maps.cpp
    Masks.cpp NarrowProducts.cpp Norms.cpp PaddedValues.cpp Pads.cpp Producers.cpp Recompute.cpp Reductions.cpp
    RowAnalysis.cpp Rows.cpp SharedValues.cpp SideProducts.cpp Streaming.cpp Terms.cpp Tracer.cpp
    Unpacking.cpp Windows.cpp
  LINKS BMMDecompose MLIRPass MLIRTransforms)
