// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kCopyCost, 0.249)
BMM_WEIGHT(kMultiplyCost, 0.618)
BMM_WEIGHT(kReadCost, 0.0569)
BMM_WEIGHT(kIssueCost, 0.204)
BMM_WEIGHT(kStepLatency, 306)
BMM_WEIGHT(kWaitCost, 0.318)
BMM_WEIGHT(kJobLatency, 2390)
BMM_WEIGHT(kColumnClocks, 0.908)
