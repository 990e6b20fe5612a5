// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kRowOps, 4.54)
BMM_WEIGHT(kOpCost, 0.386)
BMM_WEIGHT(kPackedRowOps, 1.47)
BMM_WEIGHT(kPackedOpCost, 0.547)
BMM_WEIGHT(kConvertAloneCost, 0.797)
BMM_WEIGHT(kConvertWaitShare, 0.397)
BMM_WEIGHT(kQueuedShare, 0.326)
BMM_WEIGHT(kStepClocks, 80.1)
BMM_WEIGHT(kRefillClocks, 867)
BMM_WEIGHT(kWaitClocks, 105)

// The clock falls as the tensor cores, shared memory and L2 draw power.
BMM_WEIGHT(kMultiplyCost, 0.543)
BMM_WEIGHT(kReadPower, 0.579)
BMM_WEIGHT(kFetchPower, 0.0042)
BMM_WEIGHT(kReadCost, 1.23)

BMM_WEIGHT(kBytesPerClock, 728)
BMM_WEIGHT(kRowClocks, 0.552)
BMM_WEIGHT(kSplitRowClocks, 2.7)
BMM_WEIGHT(kStraddlingRowClocks, 2.55)
BMM_WEIGHT(kGatheredRowClocks, 5.38)
BMM_WEIGHT(kShortRowClocks, 2.83)
BMM_WEIGHT(kEmptyRowClocks, 2.01)
BMM_WEIGHT(kMulticastCost, 9.45)

BMM_WEIGHT(kLoadLatency, 1980)
BMM_WEIGHT(kLeastClocks, 207)
BMM_WEIGHT(kOddWidthCost, 0.989)
BMM_WEIGHT(kRaggedCost, 0.447)
BMM_WEIGHT(kAloneCost, 1.02)

// A warpgroup that adds up fp8 sums leaves the tensor cores to its partner,
// and they drain after each 64 rows.
BMM_WEIGHT(kDrainClocks, 97.6)
BMM_WEIGHT(kColumnScaleClocks, 1.69)

BMM_WEIGHT(kLaunch, 0.511)
BMM_WEIGHT(kBlockLaunch, 0.783)
BMM_WEIGHT(kPairLaunch, 0.0698)
BMM_WEIGHT(kStageSetUp, 0.00356)
BMM_WEIGHT(kMulticastLaunch, 0.412)
BMM_WEIGHT(kColdMulticastLaunch, 0.134)
BMM_WEIGHT(kRelay, 6.82)

BMM_WEIGHT(kTileClocks, 57.6)
BMM_WEIGHT(kTwoWarpsCost, 1.51)
BMM_WEIGHT(kHiddenCost, 1.62)
BMM_WEIGHT(kBacklogShare, 0.447)

BMM_WEIGHT(kIdleGain, 0.204)
BMM_WEIGHT(kMemoryCost, 0.896)
BMM_WEIGHT(kStarvedCost, 0.107)
