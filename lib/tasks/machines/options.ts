import { z } from 'zod';
import { validate } from '../../config/validate';
import { blockType } from './blocks';

const EARTH = 9.81;
const PRESETS = { earth: { gravity: EARTH, powerAt: 2 }, game: { gravity: 32.81, powerAt: 0 } };

/** docs/machines.md has the defaults. */
export interface JudgeOptions {
  task: 'car' | 'catapult';
  /** `game` has a stronger gravity, with forces to match, and its motors start at once. */
  physics?: 'earth' | 'game';
  /** When motors and Springs start, in seconds. */
  powerAt?: number;
  /** Whether a car has a lane, and a catapult a fence. */
  walls?: boolean;
  /** Whether the simulation ends when a block is overloaded. */
  breakage?: boolean;
  /** How a catapult is scored: as the paper says, or as its code does. */
  formula?: 'paper' | 'reference';
  /** The only blocks that are allowed, by name or number. */
  blocks?: readonly (string | number)[];
}

const schema = z
  .strictObject({
    task: z.enum(['car', 'catapult']),
    physics: z.enum(['earth', 'game']).default('earth'),
    powerAt: z.number().min(0).max(5).optional(),
    walls: z.boolean().default(true),
    breakage: z.boolean().default(false),
    formula: z.enum(['paper', 'reference']).default('paper'),
    blocks: z
      .array(z.unknown().refine(blockType, 'must be the name or number of a block'))
      .optional(),
  })
  .transform(({ physics, powerAt = PRESETS[physics].powerAt, blocks, ...rest }) => ({
    ...rest,
    powerAt,
    gravity: PRESETS[physics].gravity,
    /** Forces and loads grow with weight. */
    might: PRESETS[physics].gravity / EARTH,
    blocks: blocks?.map(blockType),
  }));

export type MachineOptions = z.output<typeof schema>;
export type MachineTask = MachineOptions['task'];

export const machineOptions = (given: unknown, subject = 'task.reward.options'): MachineOptions =>
  validate(schema, given, subject);
