# Solve word problems: Granite 4.0 350M learns by GRPO, told only whether its last number is right.
# The data is GSM8K, by Cobbe and others (OpenAI), under the MIT licence.
# Result: Accuracy on the test problems goes from 31.9% to 44.7%, in 99 minutes on one core with bf16.
model: ibm-granite/granite-4.0-350m
task:
  data: https://raw.githubusercontent.com/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data/train.jsonl
  reward: numeric # It asks for no format, so the training goes into the reasoning.
sampling: { maxNewTokens: 320, temperature: 0.8 }
algorithm:
  name: drGrpo # Dividing by a reply's length would favour long wrong replies.
  groupSize: 8
  klCoef: 0 # A group that is all right or all wrong then takes no time to train on.
optimizer:
  learningRate: 5e-5 # Granite's weights are a tenth the size of SmolLM2's, so it needs less than the default.
  schedule: cooldown
  maxGradNorm: 1
tasksPerStep: 6 # With few replies to spend, many small updates learn more than a few large ones.
steps: 140
evaluation:
  data: https://raw.githubusercontent.com/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data/test.jsonl
  temperature: 0
