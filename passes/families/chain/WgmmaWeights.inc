// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kIssueCost, 1.3)
BMM_WEIGHT(kStepLatency, 200)
BMM_WEIGHT(kDisorderCost, 1.04)
BMM_WEIGHT(kJobClocks, 250)
BMM_WEIGHT(kColumnClocks, 2)
BMM_WEIGHT(kJobLatency, 600)
BMM_WEIGHT(kQueryLatency, 600)
