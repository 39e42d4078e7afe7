import type { Tool } from 'thoughtloop';

const multiply: Tool<{ a: number; b: number }> = {
  name: 'multiply',
  description: 'Multiplies two numbers.',
  parameters: {
    type: 'object',
    properties: { a: { type: 'number' }, b: { type: 'number' } },
    required: ['a', 'b'],
  },
  run: ({ a, b }) => a * b,
};

export default [multiply];
