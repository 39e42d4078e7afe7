# npx thoughtloop train examples/brighter.yaml --out runs/brighter
model: HuggingFaceTB/SmolVLM-256M-Instruct
images: { tiling: false, longestEdge: 512 }
task: { env: ./brighter.ts }
algorithm: { rolloutSteps: 1, epochs: 2 }
sampling: { maxNewTokens: 1 }
optimizer: { learningRate: 3e-4 }
tasksPerStep: 32
steps: 8
