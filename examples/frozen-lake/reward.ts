import { defineReward } from 'thoughtloop';

/** 1 for the turn that reached the goal. The last message is the map, where P then hides G. */
export default defineReward(({ messages }) => {
  const turns = messages.filter(({ role }) => role === 'assistant').length;
  const reached = !String(messages.at(-1)?.content).includes('G');
  return { score: 0, step_outputs: [{ step_index: turns - 1, base_reward: Number(reached) }] };
});
