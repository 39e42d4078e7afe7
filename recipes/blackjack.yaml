# SmolVLM-256M learns blackjack, from an image: demonstrations of the best play, and then GiGPO.
# Result: It wins 31% of 100 deals after the cold start and 44% after RL, in 9 minutes on one core.
model: HuggingFaceTB/SmolVLM-256M-Instruct
images: { tiling: false, longestEdge: 512 } # One tile of 64 tokens.
task: { env: blackjack, options: { observation: image } }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
evaluation: { tasks: 100, temperature: 0 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 5e-4, schedule: cooldown, warmup: 0.05 }
    evaluation: { tasks: 0 } # The next stage begins with an evaluation of the same model.
    tasksPerStep: 4
    steps: 70
  rl:
    algorithm: { name: gigpo, groupSize: 8, klCoef: 0 }
    optimizer: { learningRate: 2e-5, schedule: cooldown, warmup: 0.1 }
    tasksPerStep: 8
    steps: 6
