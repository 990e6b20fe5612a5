// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kHopperShare, 0.713)
BMM_WEIGHT(kReadCost, 2.12)

BMM_WEIGHT(kBlockClocks, 151)
BMM_WEIGHT(kFewWarpsCost, 0.753)
