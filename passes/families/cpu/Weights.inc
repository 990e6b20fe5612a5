// Regression weights, which `tools/dev fit` rewrites.

// With a margin, since a chain that has no slack feels every stall.
BMM_WEIGHT(kFmaLatency, 4.4)
BMM_WEIGHT(kPairLatency, 6)
BMM_WEIGHT(kMultiplyCost, 1)
BMM_WEIGHT(kIssueCost, 1)
BMM_WEIGHT(kWidenLoads, 3)

// Loads are never wholly hidden, and many rows run out of address registers.
BMM_WEIGHT(kExposedLoadCost, 0.05)
BMM_WEIGHT(kExposedFetchCost, 0.05)
BMM_WEIGHT(kSpillClocks, 0.2)
BMM_WEIGHT(kPanelBytes, 32)
BMM_WEIGHT(kScatteredBytes, 8)
BMM_WEIGHT(kScatteredLhsBytes, 8)

BMM_WEIGHT(kTileClocks, 12)
BMM_WEIGHT(kSumClocks, 1)
BMM_WEIGHT(kDotSumClocks, 2)
BMM_WEIGHT(kDotRowClocks, 8)
BMM_WEIGHT(kRowClocks, 8)
BMM_WEIGHT(kPrefetchClocks, 17)

BMM_WEIGHT(kFinishClocks, 1)
BMM_WEIGHT(kOpCost, 1)
BMM_WEIGHT(kStoreClocks, 2)
BMM_WEIGHT(kTurnClocks, 1)

BMM_WEIGHT(kMapRowClocks, 10)
BMM_WEIGHT(kGroupClocks, 8)

BMM_WEIGHT(kPackClocks, 1.5)
BMM_WEIGHT(kTransposeCost, 1)
BMM_WEIGHT(kRestartBytes, 1024)
BMM_WEIGHT(kReadCost, 1)
BMM_WEIGHT(kRereadCost, 1)
BMM_WEIGHT(kPackReadCost, 1)
BMM_WEIGHT(kPartialCost, 1)
