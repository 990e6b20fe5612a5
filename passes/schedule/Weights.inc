// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kCopyLaunch, 1.24)
BMM_WEIGHT(kCopyCost, 1.08)
BMM_WEIGHT(kTransposeCost, 1.32)

BMM_WEIGHT(kWorkspaceRoom, 0.39)
BMM_WEIGHT(kEvictedCost, 0.564)
BMM_WEIGHT(kSumLaunch, 1.27)
BMM_WEIGHT(kPartLatency, 0.000611)
BMM_WEIGHT(kWorkspaceCost, 0.696)
