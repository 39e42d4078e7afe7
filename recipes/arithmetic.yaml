# SmolLM2-135M tries to think before it chooses: a small cold start, then Intra-Macro PPO. A starting point, not tuned.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: arithmetic }
sampling: { maxNewTokens: 26 } # Three equations, and then the choice.
evaluation: { tasks: 200, temperature: 0 }
stages:
  cold-start:
    algorithm: { name: sft }
    optimizer: { learningRate: 1e-3 }
    tasksPerStep: 4
    steps: 32
  rl:
    algorithm: { name: ppo, horizon: episode, epochs: 1, minibatchSize: 32, thoughtWeight: 1 }
    optimizer: { learningRate: 2e-4, schedule: cooldown }
    evaluation: { every: 10 }
    tasksPerStep: 32
    steps: 40
