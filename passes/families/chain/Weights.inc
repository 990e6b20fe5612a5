// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kScoreCost, 0.6)
BMM_WEIGHT(kPowerCost, 5)
BMM_WEIGHT(kBiasCost, 1.5)
BMM_WEIGHT(kScalarBiasCost, 5)
BMM_WEIGHT(kStepInstructions, 60)
BMM_WEIGHT(kUnevenCost, 0.25)
BMM_WEIGHT(kL2BytesPerClock, 28)
BMM_WEIGHT(kLaunch, 2)
