// Regression weights, which `tools/dev fit` rewrites.

// For each instruction of a warp.
BMM_WEIGHT(kCopyClocks, 2.63)
BMM_WEIGHT(kTransposeClocks, 4.26)
BMM_WEIGHT(kSkewClocks, 24.8)
BMM_WEIGHT(kRegisterClocks, 4)
BMM_WEIGHT(kGatherClocks, 30)
BMM_WEIGHT(kUnalignedClocks, 3.37)
BMM_WEIGHT(kPrologueClocks, 0.0732)

BMM_WEIGHT(kLaunch, 0.701)
BMM_WEIGHT(kRelay, 2.27)
BMM_WEIGHT(kMemoryCost, 1.2)
BMM_WEIGHT(kLoneCost, 0.866)
BMM_WEIGHT(kLoadLatency, 1270)
BMM_WEIGHT(kStepClocks, 19.9)
BMM_WEIGHT(kTileClocks, 57.7)
BMM_WEIGHT(kLoneLoadCost, 0.254)
BMM_WEIGHT(kStreamKCost, 1.14)
BMM_WEIGHT(kConvertLead, 0.7)
BMM_WEIGHT(kHiddenShare, 0.429)
