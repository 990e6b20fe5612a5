// Regression weights, which `tools/dev fit` rewrites.

// For each instruction of a warp.
BMM_WEIGHT(kCopyClocks, 5.48)
BMM_WEIGHT(kTransposeClocks, 3.53)
BMM_WEIGHT(kSkewClocks, 29.5)
BMM_WEIGHT(kRegisterClocks, 4.22)
BMM_WEIGHT(kGatherClocks, 30)
BMM_WEIGHT(kUnalignedClocks, 3.35)
BMM_WEIGHT(kPrologueClocks, 0.0732)

BMM_WEIGHT(kLaunch, 1.2)
BMM_WEIGHT(kRelay, 3.54)
BMM_WEIGHT(kMemoryCost, 1.27)
BMM_WEIGHT(kLoneCost, 0.853)
BMM_WEIGHT(kLoadLatency, 1070)
BMM_WEIGHT(kStepClocks, 19.7)
BMM_WEIGHT(kTileClocks, 55.3)
BMM_WEIGHT(kLoneLoadCost, 0.311)
BMM_WEIGHT(kStreamKCost, 1.09)
BMM_WEIGHT(kConvertLead, 0.516)
BMM_WEIGHT(kHiddenShare, 0.447)
BMM_WEIGHT(kCrampedCost, 1.69)
