// Regression weights, which `tools/dev fit` rewrites.

// A thread's larger tiles leave ptxas less room to avoid register banks.
BMM_WEIGHT(kFmaCost, 1.17)
BMM_WEIGHT(kCrowdedCost, 1.34)
BMM_WEIGHT(kReadIssue, 0.063)
BMM_WEIGHT(kReadCost, 3.18)

BMM_WEIGHT(kSumClocks, 24.9)
BMM_WEIGHT(kOpClocks, 3.46)
BMM_WEIGHT(kScalarClocks, 19)
BMM_WEIGHT(kInputClocks, 101)

BMM_WEIGHT(kBlockClocks, 185)
BMM_WEIGHT(kFewWarpsCost, 0.129)
