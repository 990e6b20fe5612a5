// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kCopyCost, 0.973)
BMM_WEIGHT(kMultiplyCost, 0.925)
BMM_WEIGHT(kReadCost, 0.0784)
BMM_WEIGHT(kIssueCost, 0.219)
BMM_WEIGHT(kStepLatency, 433)
BMM_WEIGHT(kWaitCost, 0.202)
BMM_WEIGHT(kJobLatency, 2670)
BMM_WEIGHT(kSumClocks, 1.48)
