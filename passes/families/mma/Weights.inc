// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kHopperShare, 0.475)
BMM_WEIGHT(kReadCost, 1.9)

BMM_WEIGHT(kBlockClocks, 113)
BMM_WEIGHT(kFewWarpsCost, 0.706)
