# npx thoughtloop train examples/compare.yaml --out runs/compare
model: HuggingFaceTB/SmolLM2-135M-Instruct
task: { env: ./compare.ts }
algorithm: { rolloutSteps: 1, epochs: 2 }
sampling: { maxNewTokens: 1 } # The answer alone, with no thought before it.
optimizer: { learningRate: 3e-4 }
evaluation: { tasks: 90 } # Every pair once.
tasksPerStep: 64
steps: 12
