// Regression weights, which `tools/dev fit` rewrites.

// For each instruction of a warp.
BMM_WEIGHT(kCopyClocks, 5.44)
BMM_WEIGHT(kTransposeClocks, 3.36)
BMM_WEIGHT(kSkewClocks, 27.8)
BMM_WEIGHT(kRegisterClocks, 4.44)
BMM_WEIGHT(kGatherClocks, 30)
BMM_WEIGHT(kUnalignedClocks, 2.6)
BMM_WEIGHT(kPrologueClocks, 0.0814)

BMM_WEIGHT(kLaunch, 1.35)
BMM_WEIGHT(kRelay, 4.25)
BMM_WEIGHT(kMemoryCost, 1.29)
BMM_WEIGHT(kLoneCost, 0.78)
BMM_WEIGHT(kLoadLatency, 1100)
BMM_WEIGHT(kStepClocks, 19.5)
BMM_WEIGHT(kTileClocks, 49.6)
BMM_WEIGHT(kLoneLoadCost, 0.388)
BMM_WEIGHT(kStreamKCost, 1.07)
BMM_WEIGHT(kConvertLead, 0.483)
BMM_WEIGHT(kHiddenShare, 0.479)
BMM_WEIGHT(kCrampedCost, 2)
BMM_WEIGHT(kCrowdedShare, 0.191)
