# SmolVLM-256M learns to make 12 from two cards, from an image: a few demonstrations, and then GiGPO.
# Result: It wins 79% of the hands after the cold start and 84% after RL, in 7 minutes on one core.
model: HuggingFaceTB/SmolVLM-256M-Instruct
images: { tiling: false, longestEdge: 512 } # One tile of 64 tokens.
task: { env: ezpoints, options: { observation: image } }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
evaluation: { tasks: 19, temperature: 0 } # Every hand that the game has, so none is held out.
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 1e-3, schedule: linear }
    evaluation: { tasks: 0 } # The next stage begins with an evaluation of the same model.
    tasksPerStep: 4
    steps: 40
  rl:
    algorithm: { name: gigpo, groupSize: 8, episodeWeight: 0, klCoef: 0 }
    optimizer: { learningRate: 5e-5, schedule: cooldown, warmup: 0.1 }
    evaluation: { every: 10 }
    tasksPerStep: 4
    steps: 30
