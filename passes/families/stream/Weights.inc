// Regression weights, which `tools/dev fit` rewrites.

// Instructions of a warp.
BMM_WEIGHT(kCellOps, 6.12)
BMM_WEIGHT(kLoadOps, 5.54)
BMM_WEIGHT(kStepOps, 24)
BMM_WEIGHT(kEpilogueCost, 0.392)
BMM_WEIGHT(kOneStepShare, 0.608)
BMM_WEIGHT(kShuffleOps, 5.29)
BMM_WEIGHT(kIssueCost, 1.39)

// Clocks of a multiprocessor's L1 and of its link to L2.
BMM_WEIGHT(kAccessClocks, 0.522)
BMM_WEIGHT(kLineClocks, 0.539)
BMM_WEIGHT(kFetchClocks, 0.471)
BMM_WEIGHT(kStoreClocks, 0.0798)

BMM_WEIGHT(kRequestClocks, 4.4)
BMM_WEIGHT(kBurstBytes, 19.9)

BMM_WEIGHT(kSharedFetch, 0.0267)
BMM_WEIGHT(kBlockClocks, 109)

// Clocks of one warp.
BMM_WEIGHT(kLaunch, 0.822)
BMM_WEIGHT(kLatency, 299)
BMM_WEIGHT(kFinishLatency, 12.2)
BMM_WEIGHT(kMemoryLatency, 4.51)
BMM_WEIGHT(kOpLatency, 2.78)
BMM_WEIGHT(kGroupLatency, 22.3)

BMM_WEIGHT(kWriteCost, 0.85)
BMM_WEIGHT(kTail, 0.103)
BMM_WEIGHT(kRegisterShare, 1.12)
BMM_WEIGHT(kOtherRegisters, 36.2)
