// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kFmaLatency, 3.42)
BMM_WEIGHT(kPairLatency, 5.73)
BMM_WEIGHT(kMultiplyCost, 0.869)
BMM_WEIGHT(kIssueCost, 1.07)
BMM_WEIGHT(kWidenLoads, 1.7)

// Loads are never wholly hidden, and many rows run out of address registers.
BMM_WEIGHT(kExposedLoadCost, 0.04)
BMM_WEIGHT(kExposedFetchCost, 0.0566)
BMM_WEIGHT(kSpillClocks, 0.155)
BMM_WEIGHT(kPanelBytes, 42.5)
BMM_WEIGHT(kScatteredBytes, 45.6)
BMM_WEIGHT(kPagedBytes, 34.3)
BMM_WEIGHT(kAliasedBytes, 22.7)
BMM_WEIGHT(kScatteredLhsCost, 0.967)

BMM_WEIGHT(kTileClocks, 4.72)
BMM_WEIGHT(kSumClocks, 0.974)
BMM_WEIGHT(kDotSumClocks, 1.18)
BMM_WEIGHT(kDotRowClocks, 2.99)
BMM_WEIGHT(kRowClocks, 6.04)
BMM_WEIGHT(kPrefetchClocks, 11.2)

BMM_WEIGHT(kFinishClocks, 0.832)
BMM_WEIGHT(kOpCost, 1.67)
BMM_WEIGHT(kStoreClocks, 1.46)
BMM_WEIGHT(kTurnClocks, 0.454)

BMM_WEIGHT(kMapRowClocks, 10)
BMM_WEIGHT(kGroupClocks, 8)

BMM_WEIGHT(kPackClocks, 1.28)
BMM_WEIGHT(kTransposeCost, 0.306)
BMM_WEIGHT(kRestartBytes, 186)
BMM_WEIGHT(kReadCost, 0.747)
BMM_WEIGHT(kRereadCost, 1.13)
BMM_WEIGHT(kPackReadCost, 0.484)
BMM_WEIGHT(kPartialCost, 1.03)
