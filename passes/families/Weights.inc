// Fitted to timings by `tools/dev fit`.

BMM_WEIGHT(kIdleCost, 1.02)
