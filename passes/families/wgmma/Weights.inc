// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kRowOps, 4.18)
BMM_WEIGHT(kOpCost, 0.389)
BMM_WEIGHT(kWaitClocks, 144)

// The clock falls as the tensor cores, shared memory and L2 draw power.
BMM_WEIGHT(kMultiplyCost, 0.778)
BMM_WEIGHT(kReadPower, 0.226)
BMM_WEIGHT(kFetchPower, 0.0053)
BMM_WEIGHT(kReadCost, 1.34)

BMM_WEIGHT(kBytesPerClock, 428)
BMM_WEIGHT(kRowClocks, 0.599)
BMM_WEIGHT(kSplitRowClocks, 3.3)
BMM_WEIGHT(kStraddlingRowClocks, 2.59)
BMM_WEIGHT(kShortRowClocks, 5.75)
BMM_WEIGHT(kEmptyRowClocks, 1.91)
BMM_WEIGHT(kMulticastCost, 7.22)

BMM_WEIGHT(kLoadLatency, 2020)
BMM_WEIGHT(kLeastClocks, 264)
BMM_WEIGHT(kAloneCost, 0.96)

// A warpgroup that adds up fp8 sums leaves the tensor cores to its partner,
// and they drain after each 64 rows.
BMM_WEIGHT(kDrainClocks, 80)

BMM_WEIGHT(kLaunch, 0.213)
BMM_WEIGHT(kBlockLaunch, 0.44)
BMM_WEIGHT(kPairLaunch, 0.191)
BMM_WEIGHT(kStageSetUp, 0.00323)
BMM_WEIGHT(kMulticastLaunch, 0.219)
BMM_WEIGHT(kRelay, 8.44)

BMM_WEIGHT(kTileClocks, 75)
BMM_WEIGHT(kTwoWarpsCost, 1.52)
BMM_WEIGHT(kHiddenCost, 1.65)
BMM_WEIGHT(kBacklogShare, 0.628)

BMM_WEIGHT(kIdleGain, 0.11)
BMM_WEIGHT(kMemoryCost, 0.798)
