// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kCopyCost, 0.291)
BMM_WEIGHT(kMultiplyCost, 0.39)
BMM_WEIGHT(kReadCost, 0.0349)
BMM_WEIGHT(kIssueCost, 0.194)
BMM_WEIGHT(kStepLatency, 462)
BMM_WEIGHT(kWaitCost, 0.206)
BMM_WEIGHT(kJobLatency, 2750)
BMM_WEIGHT(kColumnClocks, 0.774)
