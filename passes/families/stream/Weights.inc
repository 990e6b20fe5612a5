// Regression weights, which `tools/dev fit` rewrites.

// Instructions of a warp.
BMM_WEIGHT(kCellOps, 4.82)
BMM_WEIGHT(kLoadOps, 4.6)
BMM_WEIGHT(kStepOps, 10.8)
BMM_WEIGHT(kEpilogueCost, 0.342)
BMM_WEIGHT(kOneStepShare, 0.624)
BMM_WEIGHT(kShuffleOps, 3.61)
BMM_WEIGHT(kIssueCost, 1.77)

// Clocks of a multiprocessor's L1 and of its link to L2.
BMM_WEIGHT(kAccessClocks, 0.522)
BMM_WEIGHT(kLineClocks, 0.569)
BMM_WEIGHT(kFetchClocks, 0.449)
BMM_WEIGHT(kStoreClocks, 0.0796)

BMM_WEIGHT(kRequestClocks, 6.15)
BMM_WEIGHT(kBurstBytes, 19.1)

BMM_WEIGHT(kSharedFetch, 0.027)
BMM_WEIGHT(kBlockClocks, 81.4)

// Clocks of one warp.
BMM_WEIGHT(kLaunch, 0.92)
BMM_WEIGHT(kLatency, 501)
BMM_WEIGHT(kFinishLatency, 11.7)
BMM_WEIGHT(kMemoryLatency, 3.01)
BMM_WEIGHT(kOpLatency, 2.45)
BMM_WEIGHT(kGroupLatency, 14.1)

BMM_WEIGHT(kWriteCost, 0.727)
BMM_WEIGHT(kTail, 0.0935)
BMM_WEIGHT(kRegisterShare, 1.12)
BMM_WEIGHT(kOtherRegisters, 36.2)
