// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kCopyLaunch, 1.19)
BMM_WEIGHT(kCopyCost, 1.12)
BMM_WEIGHT(kTransposeCost, 0.73)

BMM_WEIGHT(kWorkspaceRoom, 0.838)
BMM_WEIGHT(kEvictedCost, 0.451)
BMM_WEIGHT(kSumLaunch, 1.3)
BMM_WEIGHT(kPartLatency, 0.000792)
BMM_WEIGHT(kWorkspaceCost, 0.449)
