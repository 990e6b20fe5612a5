// Regression weights, which `tools/dev fit` rewrites.

BMM_WEIGHT(kScoreCost, 0.867)
BMM_WEIGHT(kPowerCost, 11.9)
BMM_WEIGHT(kBiasCost, 1.14)
BMM_WEIGHT(kScalarBiasCost, 2.95)
BMM_WEIGHT(kStepInstructions, 18.9)
BMM_WEIGHT(kUnevenCost, 0.339)
BMM_WEIGHT(kL2BytesPerClock, 70)
BMM_WEIGHT(kLaunch, 0.979)
BMM_WEIGHT(kCrowding, 0.632)
BMM_WEIGHT(kLastStep, 0.953)
BMM_WEIGHT(kPartClocks, 0.479)
