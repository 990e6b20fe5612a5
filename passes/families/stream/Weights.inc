// Regression weights, which `tools/dev fit` rewrites.

// Instructions of a warp.
BMM_WEIGHT(kCellOps, 5.82)
BMM_WEIGHT(kLoadOps, 4.25)
BMM_WEIGHT(kStepOps, 4.53)
BMM_WEIGHT(kEpilogueCost, 0.429)
BMM_WEIGHT(kOneStepShare, 0.509)
BMM_WEIGHT(kShuffleOps, 3.36)
BMM_WEIGHT(kTermOps, 2.82)
BMM_WEIGHT(kPassOps, 14.2)
BMM_WEIGHT(kIssueCost, 1.78)

// Clocks of a multiprocessor's L1 and of its link to L2.
BMM_WEIGHT(kAccessClocks, 0.522)
BMM_WEIGHT(kLineClocks, 0.533)
BMM_WEIGHT(kFetchClocks, 0.401)
BMM_WEIGHT(kStoreClocks, 0.076)

BMM_WEIGHT(kRequestClocks, 6.02)
BMM_WEIGHT(kBurstBytes, 18.7)
BMM_WEIGHT(kTurnedLoadBytes, 12.8)
BMM_WEIGHT(kTurnedStoreBytes, 4.61)

BMM_WEIGHT(kSharedFetch, 0.0282)
BMM_WEIGHT(kBlockClocks, 120)

// Clocks of one warp.
BMM_WEIGHT(kLaunch, 0.767)
BMM_WEIGHT(kLatency, 628)
BMM_WEIGHT(kPassLatency, 593)
BMM_WEIGHT(kFinishLatency, 9.96)
BMM_WEIGHT(kMemoryLatency, 3.03)
BMM_WEIGHT(kOpLatency, 2.06)
BMM_WEIGHT(kGroupLatency, 14.7)

BMM_WEIGHT(kWriteCost, 0.777)
BMM_WEIGHT(kTail, 0.111)
BMM_WEIGHT(kRegisterShare, 1.12)
BMM_WEIGHT(kOtherRegisters, 36.2)
BMM_WEIGHT(kDepthTime, 0.0612)
BMM_WEIGHT(kCrowding, 0.0723)
BMM_WEIGHT(kLastBlock, 0.0873)

// For each further cell, and each of its terms.
BMM_WEIGHT(kDisplaced, 0.0294)
