// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kIssueCost, 1.53)
BMM_WEIGHT(kStepLatency, 170)
BMM_WEIGHT(kDisorderCost, 1)
BMM_WEIGHT(kJobClocks, 114)
BMM_WEIGHT(kColumnClocks, 7.34)
BMM_WEIGHT(kJobLatency, 469)
BMM_WEIGHT(kQueryLatency, 616)
BMM_WEIGHT(kLoadLatency, 770)
