# SmolVLM-256M tries to push a box onto its target, from an image: a solver's demonstrations, and then GiGPO.
# Result: It solves 1 room of 40, before and after RL, in 14 minutes on one core. It needs far more steps.
model: HuggingFaceTB/SmolVLM-256M-Instruct
images: { tiling: false, longestEdge: 512 } # One tile of 64 tokens.
task: { env: sokoban, options: { observation: image, rewards: success } }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
evaluation: { tasks: 40, temperature: 0 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 5e-4, schedule: cooldown, warmup: 0.05 }
    evaluation: { tasks: 0 } # The next stage begins with an evaluation of the same model.
    tasksPerStep: 1
    steps: 90
  rl:
    algorithm: { name: gigpo, groupSize: 8, gamma: 0.9, episodeWeight: 0, entCoef: 0.03, klCoef: 0 }
    optimizer: { learningRate: 1e-4, schedule: cooldown, warmup: 0.1 }
    tasksPerStep: 1
    steps: 12
