// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kL2BytesPerClock, 267)
BMM_WEIGHT(kL2Room, 0.641)
BMM_WEIGHT(kWriteCost, 1)
BMM_WEIGHT(kSplitLineCost, 12.5)

BMM_WEIGHT(kScatterCost, 0.0754)
BMM_WEIGHT(kStaggerCost, 0.149)
BMM_WEIGHT(kCrowdingCost, 0.0379)

BMM_WEIGHT(kBarriers, 857)
BMM_WEIGHT(kClocksPerBlock, 20.2)
BMM_WEIGHT(kClocksPerSum, 0.426)
BMM_WEIGHT(kInputClocks, 250)
BMM_WEIGHT(kScalarStoreClocks, 0.168)

// For each chunk, and for each of a thread's sums.
BMM_WEIGHT(kChunkClocks, 329)
BMM_WEIGHT(kInputLatency, 210)

BMM_WEIGHT(kOpClocks, 1.1)
BMM_WEIGHT(kTmaClocks, 6.78)
BMM_WEIGHT(kStoreClocks, 16.5)
BMM_WEIGHT(kDirectClocks, 39.5)

BMM_WEIGHT(kScatterClocks, 43.2)
BMM_WEIGHT(kLoadClocks, 20.6)
