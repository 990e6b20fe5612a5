// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kCopyLaunch, 1.22)
BMM_WEIGHT(kCopyCost, 1.09)
BMM_WEIGHT(kTransposeCost, 0.61)

BMM_WEIGHT(kWorkspaceRoom, 1)
BMM_WEIGHT(kEvictedCost, 0.588)
BMM_WEIGHT(kSumLaunch, 1.26)
BMM_WEIGHT(kPartLatency, 0.00075)
BMM_WEIGHT(kWorkspaceCost, 0.56)
