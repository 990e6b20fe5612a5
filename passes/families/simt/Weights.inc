// Regression weights, which `tools/dev fit` rewrites.

// A thread's larger tiles leave ptxas less room to avoid register banks.
BMM_WEIGHT(kFmaCost, 1.13)
BMM_WEIGHT(kCrowdedCost, 1.28)
BMM_WEIGHT(kReadIssue, 0.0604)
BMM_WEIGHT(kReadCost, 3.06)

BMM_WEIGHT(kSumClocks, 39.1)
BMM_WEIGHT(kOpClocks, 2.17)
BMM_WEIGHT(kScalarClocks, 13.1)
BMM_WEIGHT(kInputClocks, 67.5)

BMM_WEIGHT(kBlockClocks, 132)
BMM_WEIGHT(kFewWarpsCost, 0.236)
