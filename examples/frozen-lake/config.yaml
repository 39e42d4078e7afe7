# npx thoughtloop train examples/frozen-lake/config.yaml --out runs/frozen-lake
# The game pays nothing. A reward on the episode's messages pays the turn that reached the goal.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task:
  env: frozenlake
  options: { observation: text, rewards: none }
  reward: ./reward.ts
scoring: { episodeReturn: sum } # The step outputs count in the episode's return too.
algorithm: { name: gigpo, groupSize: 32, gamma: 0.7, entCoef: 0.05, klCoef: 0 }
sampling: { maxNewTokens: 1 }
optimizer: { learningRate: 4e-4, schedule: cooldown, warmup: 0.05 }
evaluation: { tasks: 200, temperature: 0, every: 35 }
tasksPerStep: 3
steps: 140
