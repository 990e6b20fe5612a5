// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kScoreCost, 0.8)
BMM_WEIGHT(kBiasCost, 1.2)
BMM_WEIGHT(kLineCost, 0.4)
BMM_WEIGHT(kStepInstructions, 40)
BMM_WEIGHT(kL2BytesPerClock, 70)
BMM_WEIGHT(kLaunch, 1.6)
