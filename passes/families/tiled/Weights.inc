// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kL2BytesPerClock, 209)
BMM_WEIGHT(kL2Room, 0.635)
BMM_WEIGHT(kWriteCost, 1.13)
BMM_WEIGHT(kSplitLineCost, 8.05)

BMM_WEIGHT(kScatterCost, 0.0743)
BMM_WEIGHT(kStaggerCost, 0.0989)
BMM_WEIGHT(kCrowdingCost, 0.0257)

BMM_WEIGHT(kBarriers, 1110)
BMM_WEIGHT(kClocksPerBlock, 27.7)
BMM_WEIGHT(kClocksPerSum, 0.305)
BMM_WEIGHT(kInputClocks, 165)
BMM_WEIGHT(kScalarStoreClocks, 0.14)

// For each chunk, and for each of a thread's sums.
BMM_WEIGHT(kChunkClocks, 172)
BMM_WEIGHT(kInputLatency, 248)

BMM_WEIGHT(kOpClocks, 1.31)
BMM_WEIGHT(kTmaClocks, 9.05)
BMM_WEIGHT(kStoreClocks, 12)
BMM_WEIGHT(kDirectClocks, 30.9)

BMM_WEIGHT(kScatterClocks, 42.3)
BMM_WEIGHT(kLoadClocks, 9.83)
