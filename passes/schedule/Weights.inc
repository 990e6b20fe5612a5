// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kCopyLaunch, 1.22)
BMM_WEIGHT(kCopyCost, 0.95)
BMM_WEIGHT(kTransposeCost, 1.06)

BMM_WEIGHT(kWorkspaceRoom, 0.582)
BMM_WEIGHT(kEvictedCost, 0.431)
BMM_WEIGHT(kSumLaunch, 1.32)
BMM_WEIGHT(kPartLatency, 0.000654)
BMM_WEIGHT(kWorkspaceCost, 0.481)
