// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kIssueCost, 1.39)
BMM_WEIGHT(kStepLatency, 304)
BMM_WEIGHT(kDisorderCost, 0.983)
BMM_WEIGHT(kJobClocks, 44)
BMM_WEIGHT(kColumnClocks, 8.74)
BMM_WEIGHT(kJobLatency, 403)
BMM_WEIGHT(kQueryLatency, 369)
BMM_WEIGHT(kLoadLatency, 1060)
