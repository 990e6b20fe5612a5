// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kHopperShare, 0.8)
BMM_WEIGHT(kReadCost, 1.8)

BMM_WEIGHT(kBlockClocks, 248)
BMM_WEIGHT(kFewWarpsCost, 0.809)
