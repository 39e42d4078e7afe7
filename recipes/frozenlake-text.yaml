# SmolLM2-135M tries to cross a frozen lake, from text. A starting point, not tuned.
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: frozenlake, options: { observation: text } }
algorithm: { name: ppo, rolloutSteps: 2, epochs: 1, gamma: 0.8, thoughtWeight: 0.02 }
sampling: { maxNewTokens: 9 }
optimizer: { learningRate: 5e-4 }
evaluation: { tasks: 100 }
tasksPerStep: 64
steps: 50
