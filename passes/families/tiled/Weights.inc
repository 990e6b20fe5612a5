// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kL2BytesPerClock, 125)
BMM_WEIGHT(kL2Room, 0.634)
BMM_WEIGHT(kWriteCost, 1.05)
BMM_WEIGHT(kSplitLineCost, 4.03)

BMM_WEIGHT(kScatterCost, 0.073)
BMM_WEIGHT(kStaggerCost, 0.0959)
BMM_WEIGHT(kCrowdingCost, 0.0191)

BMM_WEIGHT(kBarriers, 958)
BMM_WEIGHT(kClocksPerBlock, 66.4)
BMM_WEIGHT(kClocksPerSum, 0.306)
BMM_WEIGHT(kInputClocks, 81.9)
BMM_WEIGHT(kScalarStoreClocks, 0.121)

// For each chunk, and for each of a thread's sums.
BMM_WEIGHT(kChunkClocks, 153)
BMM_WEIGHT(kInputLatency, 310)

BMM_WEIGHT(kOpClocks, 1.26)
BMM_WEIGHT(kTmaClocks, 11.2)
BMM_WEIGHT(kStoreClocks, 7.38)
BMM_WEIGHT(kDirectClocks, 35.1)

BMM_WEIGHT(kScatterClocks, 39.7)
BMM_WEIGHT(kLoadClocks, 5.57)

BMM_WEIGHT(kSideClocks, 0.3)
BMM_WEIGHT(kScalarSideClocks, 0.04)
