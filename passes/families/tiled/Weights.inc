// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kL2BytesPerClock, 111)
BMM_WEIGHT(kL2Room, 0.634)
BMM_WEIGHT(kWriteCost, 1.08)
BMM_WEIGHT(kSplitLineCost, 3.95)

BMM_WEIGHT(kScatterCost, 0.0729)
BMM_WEIGHT(kStaggerCost, 0.0956)
BMM_WEIGHT(kCrowdingCost, 0.015)

BMM_WEIGHT(kBarriers, 849)
BMM_WEIGHT(kClocksPerBlock, 68.8)
BMM_WEIGHT(kClocksPerSum, 0.319)
BMM_WEIGHT(kInputClocks, 54.2)
BMM_WEIGHT(kScalarStoreClocks, 0.0903)

// For each chunk, and for each of a thread's sums.
BMM_WEIGHT(kChunkClocks, 153)
BMM_WEIGHT(kInputLatency, 303)

BMM_WEIGHT(kOpClocks, 1.27)
BMM_WEIGHT(kTmaClocks, 11)
BMM_WEIGHT(kStoreClocks, 5.91)
BMM_WEIGHT(kDirectClocks, 30.1)

BMM_WEIGHT(kScatterClocks, 38)
BMM_WEIGHT(kLoadClocks, 4.52)

BMM_WEIGHT(kSideClocks, 0.3)
BMM_WEIGHT(kScalarSideClocks, 0.04)
