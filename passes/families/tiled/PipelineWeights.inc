// Regression weights, which `tools/dev fit` rewrites.

// For each instruction of a warp.
BMM_WEIGHT(kCopyClocks, 2.85)
BMM_WEIGHT(kTransposeClocks, 4.01)
BMM_WEIGHT(kSkewClocks, 27.1)
BMM_WEIGHT(kRegisterClocks, 4.13)
BMM_WEIGHT(kGatherClocks, 30)
BMM_WEIGHT(kUnalignedClocks, 2.9)
BMM_WEIGHT(kPrologueClocks, 0.0732)

BMM_WEIGHT(kLaunch, 1.28)
BMM_WEIGHT(kRelay, 2.64)
BMM_WEIGHT(kMemoryCost, 1.24)
BMM_WEIGHT(kLoneCost, 0.965)
BMM_WEIGHT(kLoadLatency, 1110)
BMM_WEIGHT(kStepClocks, 20)
BMM_WEIGHT(kTileClocks, 57.8)
BMM_WEIGHT(kLoneLoadCost, 0.279)
BMM_WEIGHT(kStreamKCost, 1.08)
BMM_WEIGHT(kConvertLead, 0.7)
BMM_WEIGHT(kHiddenShare, 0.501)
