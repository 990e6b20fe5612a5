// Regression weights, which `tools/dev fit` rewrites.

// A thread's larger tiles leave ptxas less room to avoid register banks.
BMM_WEIGHT(kFmaCost, 1.12)
BMM_WEIGHT(kCrowdedCost, 1.27)
BMM_WEIGHT(kReadIssue, 0.0571)
BMM_WEIGHT(kReadCost, 3.08)

BMM_WEIGHT(kSumClocks, 41.6)
BMM_WEIGHT(kOpClocks, 1.86)
BMM_WEIGHT(kScalarClocks, 11.1)
BMM_WEIGHT(kInputClocks, 83.2)

BMM_WEIGHT(kBlockClocks, 101)
BMM_WEIGHT(kFewWarpsCost, 0.272)
