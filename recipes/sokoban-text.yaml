# SmolLM2-135M learns to push a box onto its target, from text: a solver's demonstrations, and then GiGPO.
# Result: It solves 43% of unseen rooms after the cold start and 67% after RL, in 26 minutes on one core.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: sokoban, options: { observation: text, rewards: success } }
sampling: { maxNewTokens: 1 } # The move alone, with no thought before it.
evaluation: { tasks: 200, temperature: 0 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 5e-4, schedule: cooldown, warmup: 0.05 }
    evaluation: { tasks: 0 } # The next stage begins with an evaluation of the same model.
    tasksPerStep: 2
    steps: 340
  rl:
    # The entropy bonus keeps the model trying other moves, which GiGPO needs in order to compare them.
    algorithm:
      { name: gigpo, groupSize: 16, gamma: 0.9, episodeWeight: 0, entCoef: 0.03, klCoef: 0 }
    optimizer: { learningRate: 1.5e-4, schedule: cooldown }
    evaluation: { every: 70 }
    tasksPerStep: 3
    steps: 280
