# Design a car: a cold start with OFT on an int8 base, a merge, then GRPO against a simulation.
# Result: The mean distance is 7.6 m after the cold start and 24.0 m after RL, in 39 minutes on 2 cores.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task:
  data: { synthetic: 1280 }
  reward:
    use: car
    options:
      blocks: [Wooden Block, Wooden Rod, Log, Ballast, Powered Wheel]
sampling: { maxNewTokens: 240, topP: 0.95 }
evaluation: { holdOut: 0.04, tasks: 16, samples: 8 }
stages:
  cold-start:
    algorithm: { name: sft, epochs: 1 }
    quantization: int8
    adapter: { type: oft, blockSize: 32 }
    optimizer:
      type: adamw8bit
      learningRate: 3e-3
      betas: [0.9, 0.95]
      schedule: linear
      warmup: 0.08
      maxGradNorm: 1
    tasksPerStep: 6
  rl:
    algorithm: { name: grpo, groupSize: 16, estimator: passAtK, k: 2, klCoef: 0.001 }
    optimizer: { learningRate: 5e-4 }
    tasksPerStep: 1
    steps: 40
