// Regression weights, which `tools/dev fit` rewrites.

// A thread's larger tiles leave ptxas less room to avoid register banks.
BMM_WEIGHT(kFmaCost, 1.07)
BMM_WEIGHT(kCrowdedCost, 1.32)
BMM_WEIGHT(kReadIssue, 0.0636)
BMM_WEIGHT(kReadCost, 2.93)

BMM_WEIGHT(kSumClocks, 24.7)
BMM_WEIGHT(kOpClocks, 6.74)
BMM_WEIGHT(kScalarClocks, 28.2)
BMM_WEIGHT(kInputClocks, 152)

BMM_WEIGHT(kBlockClocks, 252)
BMM_WEIGHT(kFewWarpsCost, 0.0913)
