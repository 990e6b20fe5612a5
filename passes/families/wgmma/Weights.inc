// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kRowOps, 5.33)
BMM_WEIGHT(kOpCost, 0.395)
BMM_WEIGHT(kPackedRowOps, 1.46)
BMM_WEIGHT(kPackedOpCost, 0.706)
BMM_WEIGHT(kConvertAloneCost, 0.644)
BMM_WEIGHT(kConvertWaitShare, 0.668)
BMM_WEIGHT(kWaitClocks, 209)

// The clock falls as the tensor cores, shared memory and L2 draw power.
BMM_WEIGHT(kMultiplyCost, 0.53)
BMM_WEIGHT(kReadPower, 0.706)
BMM_WEIGHT(kFetchPower, 0.00417)
BMM_WEIGHT(kReadCost, 1.34)

BMM_WEIGHT(kBytesPerClock, 502)
BMM_WEIGHT(kRowClocks, 0.583)
BMM_WEIGHT(kSplitRowClocks, 3.13)
BMM_WEIGHT(kStraddlingRowClocks, 2.64)
BMM_WEIGHT(kGatheredRowClocks, 5.28)
BMM_WEIGHT(kShortRowClocks, 3.18)
BMM_WEIGHT(kEmptyRowClocks, 1.99)
BMM_WEIGHT(kMulticastCost, 7.24)

BMM_WEIGHT(kLoadLatency, 2090)
BMM_WEIGHT(kLeastClocks, 211)
BMM_WEIGHT(kOddWidthCost, 0.985)
BMM_WEIGHT(kAloneCost, 1.02)

// A warpgroup that adds up fp8 sums leaves the tensor cores to its partner,
// and they drain after each 64 rows.
BMM_WEIGHT(kDrainClocks, 80)

BMM_WEIGHT(kLaunch, 0.472)
BMM_WEIGHT(kBlockLaunch, 0.773)
BMM_WEIGHT(kPairLaunch, 0.0831)
BMM_WEIGHT(kStageSetUp, 0.00347)
BMM_WEIGHT(kMulticastLaunch, 0.41)
BMM_WEIGHT(kColdMulticastLaunch, 0.138)
BMM_WEIGHT(kRelay, 6.61)

BMM_WEIGHT(kTileClocks, 62.5)
BMM_WEIGHT(kTwoWarpsCost, 1.5)
BMM_WEIGHT(kHiddenCost, 1.62)
BMM_WEIGHT(kBacklogShare, 0.414)

BMM_WEIGHT(kIdleGain, 0.246)
BMM_WEIGHT(kMemoryCost, 0.888)
