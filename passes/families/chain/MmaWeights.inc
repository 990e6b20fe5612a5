// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kCopyCost, 0.05)
BMM_WEIGHT(kMultiplyCost, 1.3)
BMM_WEIGHT(kReadCost, 0.1)
BMM_WEIGHT(kIssueCost, 0.25)
BMM_WEIGHT(kStepLatency, 200)
BMM_WEIGHT(kWaitCost, 0.5)
BMM_WEIGHT(kJobLatency, 2500)
BMM_WEIGHT(kColumnClocks, 1)
