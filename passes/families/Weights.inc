// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kIdleCost, 0.0493)
