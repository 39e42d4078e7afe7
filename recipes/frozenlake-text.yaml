# SmolLM2-135M learns to cross a frozen lake, from text: a solver's demonstrations, and then GiGPO.
# Result: It crosses 56% of unseen lakes after the cold start and 87% after RL, in 20 minutes on 2 cores.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: frozenlake, options: { observation: text, rewards: success } }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
evaluation: { tasks: 300, temperature: 0 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 5e-4, schedule: cooldown, warmup: 0.05 }
    evaluation: { tasks: 0 } # The next stage begins with an evaluation of the same model.
    tasksPerStep: 4
    steps: 90
  rl:
    # Without a large entropy bonus, the model heads straight for the goal and never learns about holes.
    algorithm: { name: gigpo, groupSize: 32, gamma: 0.9, episodeWeight: 0, entCoef: 0.2, klCoef: 0 }
    optimizer: { learningRate: 4e-4, schedule: cooldown }
    evaluation: { every: 120 }
    tasksPerStep: 3
    steps: 720
