// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kLhsColumns, 56)
BMM_WEIGHT(kIssueCost, 1.2)
BMM_WEIGHT(kStepLatency, 250)
BMM_WEIGHT(kDrainLatency, 120)
BMM_WEIGHT(kDisorderCost, 1.02)
BMM_WEIGHT(kColumnClocks, 4)
BMM_WEIGHT(kLoadLatency, 1000)
BMM_WEIGHT(kJobLatency, 500)
BMM_WEIGHT(kQueryLatency, 700)
BMM_WEIGHT(kStoreLatency, 300)
BMM_WEIGHT(kChunkCost, 8)
