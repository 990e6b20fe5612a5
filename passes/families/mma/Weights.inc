// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kHopperShare, 0.388)
BMM_WEIGHT(kReadCost, 1.95)

BMM_WEIGHT(kBlockClocks, 101)
BMM_WEIGHT(kFewWarpsCost, 0.553)
