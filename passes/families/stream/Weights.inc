// Regression weights, which `tools/dev fit` rewrites.

// Instructions of a warp.
BMM_WEIGHT(kCellOps, 4.86)
BMM_WEIGHT(kLoadOps, 4.39)
BMM_WEIGHT(kStepOps, 5.91)
BMM_WEIGHT(kEpilogueCost, 0.375)
BMM_WEIGHT(kOneStepShare, 0.584)
BMM_WEIGHT(kShuffleOps, 3.19)
BMM_WEIGHT(kTermOps, 10)
BMM_WEIGHT(kIssueCost, 1.86)

// Clocks of a multiprocessor's L1 and of its link to L2.
BMM_WEIGHT(kAccessClocks, 0.522)
BMM_WEIGHT(kLineClocks, 0.533)
BMM_WEIGHT(kFetchClocks, 0.42)
BMM_WEIGHT(kStoreClocks, 0.0802)

BMM_WEIGHT(kRequestClocks, 6.56)
BMM_WEIGHT(kBurstBytes, 20.2)

BMM_WEIGHT(kSharedFetch, 0.0276)
BMM_WEIGHT(kBlockClocks, 96.9)

// Clocks of one warp.
BMM_WEIGHT(kLaunch, 0.802)
BMM_WEIGHT(kLatency, 617)
BMM_WEIGHT(kFinishLatency, 10.9)
BMM_WEIGHT(kMemoryLatency, 3.01)
BMM_WEIGHT(kOpLatency, 2.43)
BMM_WEIGHT(kGroupLatency, 15.3)

BMM_WEIGHT(kWriteCost, 0.793)
BMM_WEIGHT(kTail, 0.0607)
BMM_WEIGHT(kRegisterShare, 1.12)
BMM_WEIGHT(kOtherRegisters, 36.2)
BMM_WEIGHT(kDepthTime, 0.0321)
