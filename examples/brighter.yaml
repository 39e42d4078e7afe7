# npx thoughtloop train examples/brighter.yaml --out runs/brighter
model: HuggingFaceTB/SmolVLM-256M-Instruct
images: { tiling: false, longestEdge: 512 }
task: { env: ./brighter.ts }
algorithm: { rolloutSteps: 1, epochs: 2, entCoef: 0.05 }
sampling: { maxNewTokens: 1 }
optimizer: { learningRate: 1e-4 } # At 3e-4 one update can undo what was learnt.
tasksPerStep: 32
steps: 24
