# SmolVLM-256M tries to cross a frozen lake, from an image: a solver's demonstrations, and then GiGPO.
# Result: It crosses 34% of the lakes after the cold start, and RL adds nothing, in 11 minutes on one core.
model: HuggingFaceTB/SmolVLM-256M-Instruct
images: { tiling: false, longestEdge: 512 } # One tile of 64 tokens.
task: { env: frozenlake, options: { observation: image, rewards: success } }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
evaluation: { tasks: 50, temperature: 0 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 5e-4, schedule: cooldown, warmup: 0.05 }
    evaluation: { tasks: 0 } # The next stage begins with an evaluation of the same model.
    tasksPerStep: 2
    steps: 70
  rl:
    algorithm:
      { name: gigpo, groupSize: 16, gamma: 0.9, episodeWeight: 0, entCoef: 0.05, klCoef: 0 }
    optimizer: { learningRate: 1e-4, schedule: cooldown, warmup: 0.1 }
    tasksPerStep: 2
    steps: 16
