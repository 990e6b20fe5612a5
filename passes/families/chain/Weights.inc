// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kScoreCost, 0.765)
BMM_WEIGHT(kPowerCost, 10.5)
BMM_WEIGHT(kBiasCost, 1.4)
BMM_WEIGHT(kScalarBiasCost, 4.75)
BMM_WEIGHT(kStepInstructions, 32.7)
BMM_WEIGHT(kUnevenCost, 0.363)
BMM_WEIGHT(kL2BytesPerClock, 48.6)
BMM_WEIGHT(kLaunch, 1.3)
