// Regression weights, which `tools/dev fit` rewrites.

// What does not fit in one step is read and computed again for each pass.
BMM_WEIGHT(kRereadShare, 0.288)

// Instructions of a warp.
BMM_WEIGHT(kRowOps, 111)
BMM_WEIGHT(kEpilogueCost, 0.365)
BMM_WEIGHT(kSkewOps, 10.6)
BMM_WEIGHT(kRunOps, 2.63)
BMM_WEIGHT(kRaggedOps, 1.71)
BMM_WEIGHT(kShuffleOps, 1.31)
BMM_WEIGHT(kBarrierOps, 13.6)
BMM_WEIGHT(kClusterOps, 191)

// Clocks of a multiprocessor, and of one warp.
BMM_WEIGHT(kLineClocks, 1.16)
BMM_WEIGHT(kSectorClocks, 0.142)
BMM_WEIGHT(kBlockClocks, 132)
BMM_WEIGHT(kLatency, 258)
BMM_WEIGHT(kOpLatency, 1.42)

BMM_WEIGHT(kLaunch, 0.985)
BMM_WEIGHT(kExposedShare, 0.501)
BMM_WEIGHT(kClusterCost, 1.02)
BMM_WEIGHT(kWasteCost, 0.273)

// Of rows that lie across memory.
BMM_WEIGHT(kColumnOps, 4.26)
BMM_WEIGHT(kColumnWarpOps, 2.07)
BMM_WEIGHT(kColumnLineClocks, 0.488)
BMM_WEIGHT(kColumnSectorClocks, 0.194)
BMM_WEIGHT(kColumnStores, 3.36)
BMM_WEIGHT(kBurstBytes, 7.43)
BMM_WEIGHT(kColumnLatency, 816)
BMM_WEIGHT(kColumnOpLatency, 0.942)
BMM_WEIGHT(kStrideClocks, 0.819)
BMM_WEIGHT(kStrideBytes, 10)
