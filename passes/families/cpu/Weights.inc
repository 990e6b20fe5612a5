// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kFmaLatency, 3.4)
BMM_WEIGHT(kPairLatency, 5.72)
BMM_WEIGHT(kMultiplyCost, 0.872)
BMM_WEIGHT(kIssueCost, 1.07)
BMM_WEIGHT(kWidenLoads, 1.67)

// Loads are never wholly hidden, and many rows run out of address registers.
BMM_WEIGHT(kExposedLoadCost, 0.0357)
BMM_WEIGHT(kExposedFetchCost, 0.0606)
BMM_WEIGHT(kSpillClocks, 0.146)
BMM_WEIGHT(kPanelBytes, 42.8)
BMM_WEIGHT(kScatteredBytes, 48.8)
BMM_WEIGHT(kPagedBytes, 42.6)
BMM_WEIGHT(kAliasedBytes, 23)
BMM_WEIGHT(kScatteredLhsCost, 1.02)

BMM_WEIGHT(kTileClocks, 3.24)
BMM_WEIGHT(kSumClocks, 1.06)
BMM_WEIGHT(kDotSumClocks, 1.36)
BMM_WEIGHT(kDotRowClocks, 2.15)
BMM_WEIGHT(kRowClocks, 5.41)
BMM_WEIGHT(kPrefetchClocks, 10)

BMM_WEIGHT(kFinishClocks, 0.814)
BMM_WEIGHT(kOpCost, 1.71)
BMM_WEIGHT(kStoreClocks, 1.41)
BMM_WEIGHT(kTurnClocks, 0.442)

BMM_WEIGHT(kMapRowClocks, 10)
BMM_WEIGHT(kGroupClocks, 8)

BMM_WEIGHT(kPackClocks, 0.813)
BMM_WEIGHT(kTransposeCost, 0.282)
BMM_WEIGHT(kRestartBytes, 91.7)
BMM_WEIGHT(kReadCost, 0.713)
BMM_WEIGHT(kRereadCost, 1.31)
BMM_WEIGHT(kPartialCost, 1.16)
