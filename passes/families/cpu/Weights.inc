// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kFmaLatency, 3.47)
BMM_WEIGHT(kPairLatency, 5.75)
BMM_WEIGHT(kMultiplyCost, 0.868)
BMM_WEIGHT(kIssueCost, 1.08)
BMM_WEIGHT(kWidenLoads, 1.66)

// Loads are never wholly hidden, and many rows run out of address registers.
BMM_WEIGHT(kExposedLoadCost, 0.029)
BMM_WEIGHT(kExposedFetchCost, 0.0718)
BMM_WEIGHT(kSpillClocks, 0.129)
BMM_WEIGHT(kPanelBytes, 44.2)
BMM_WEIGHT(kScatteredBytes, 48.1)
BMM_WEIGHT(kPagedBytes, 38.3)
BMM_WEIGHT(kAliasedBytes, 35.8)
BMM_WEIGHT(kScatteredLhsCost, 0.819)

BMM_WEIGHT(kTileClocks, 2.42)
BMM_WEIGHT(kSumClocks, 1.1)
BMM_WEIGHT(kDotSumClocks, 1.48)
BMM_WEIGHT(kDotRowClocks, 1.66)
BMM_WEIGHT(kRowClocks, 5.05)
BMM_WEIGHT(kPrefetchClocks, 9.62)

BMM_WEIGHT(kFinishClocks, 0.818)
BMM_WEIGHT(kOpCost, 1.72)
BMM_WEIGHT(kStoreClocks, 1.43)
BMM_WEIGHT(kTurnClocks, 0.439)

BMM_WEIGHT(kMapRowClocks, 10)
BMM_WEIGHT(kMapRunClocks, 4)
BMM_WEIGHT(kGatherClocks, 1.2)
BMM_WEIGHT(kGroupClocks, 8)

BMM_WEIGHT(kPackClocks, 0.755)
BMM_WEIGHT(kTransposeCost, 0.296)
BMM_WEIGHT(kRestartBytes, 64.4)
BMM_WEIGHT(kReadCost, 0.718)
BMM_WEIGHT(kRereadCost, 1.43)
BMM_WEIGHT(kPartialCost, 1.22)
