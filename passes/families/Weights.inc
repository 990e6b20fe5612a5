// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kIdleCost, 1.02)
