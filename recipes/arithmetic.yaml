# SmolLM2-135M learns to think before it chooses: 64 demonstrations, and then Intra-Macro PPO.
# Result: It is right 51% of the time after the cold start and 92% after RL, in 2 minutes on one core.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: arithmetic }
sampling: { maxNewTokens: 25 } # Four equations, and then the choice.
evaluation: { tasks: 200, temperature: 0 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 1e-3, schedule: constant }
    evaluation: { tasks: 0 } # The next stage begins with an evaluation of the same model.
    tasksPerStep: 4
    steps: 16 # With 12, RL took one seed in three down to chance.
  rl:
    algorithm: { name: ppo, horizon: episode, epochs: 1, thoughtWeight: 1 }
    optimizer: { learningRate: 3e-4, valueLearningRate: 3e-4, schedule: cooldown }
    evaluation: { every: 6 }
    tasksPerStep: 32
    steps: 24
