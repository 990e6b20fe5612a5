// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kRowOps, 4.18)
BMM_WEIGHT(kOpCost, 0.389)
BMM_WEIGHT(kWaitClocks, 144)

// The clock falls as the tensor cores, shared memory and L2 draw power.
BMM_WEIGHT(kMultiplyCost, 0.501)
BMM_WEIGHT(kReadPower, 0.628)
BMM_WEIGHT(kFetchPower, 0.00614)
BMM_WEIGHT(kReadCost, 1.41)

BMM_WEIGHT(kBytesPerClock, 454)
BMM_WEIGHT(kRowClocks, 0.595)
BMM_WEIGHT(kSplitRowClocks, 3.21)
BMM_WEIGHT(kStraddlingRowClocks, 2.9)
BMM_WEIGHT(kShortRowClocks, 3.91)
BMM_WEIGHT(kEmptyRowClocks, 2.1)
BMM_WEIGHT(kMulticastCost, 7.1)

BMM_WEIGHT(kLoadLatency, 2050)
BMM_WEIGHT(kLeastClocks, 232)
BMM_WEIGHT(kAloneCost, 0.998)

// A warpgroup that adds up fp8 sums leaves the tensor cores to its partner,
// and they drain after each 64 rows.
BMM_WEIGHT(kDrainClocks, 80)

BMM_WEIGHT(kLaunch, 0.303)
BMM_WEIGHT(kBlockLaunch, 0.871)
BMM_WEIGHT(kPairLaunch, 0.131)
BMM_WEIGHT(kStageSetUp, 0.00336)
BMM_WEIGHT(kMulticastLaunch, 0.29)
BMM_WEIGHT(kRelay, 6.99)

BMM_WEIGHT(kTileClocks, 67)
BMM_WEIGHT(kTwoWarpsCost, 1.39)
BMM_WEIGHT(kHiddenCost, 1.53)
BMM_WEIGHT(kBacklogShare, 0.433)

BMM_WEIGHT(kIdleGain, 0.243)
BMM_WEIGHT(kMemoryCost, 0.887)
