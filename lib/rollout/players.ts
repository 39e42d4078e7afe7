import { InputError } from '../types/errors';
import { Player } from './player';
import type { Task } from './task';
import { World } from './world';

/** A task's players. They are made as needed and used again, because an environment may be dear. */
export class Players {
  private readonly all = new Set<Player>();
  private readonly idle: Player[] = [];
  private closed = false;
  private making: Promise<unknown> = Promise.resolve();

  constructor(private readonly task: Task) {}

  /** It is the caller's until it is given back. */
  async take(): Promise<Player> {
    const idle = this.idle.pop();
    if (idle) return idle;
    // One at a time, as a constructor may claim a port or a folder.
    const made = this.making.then(() => this.make());
    this.making = made.catch(() => {});
    return made;
  }

  giveBack(player: Player): void {
    this.idle.push(player);
  }

  /** For one whose environment has failed, and may be in any state. */
  async discard(player: Player): Promise<void> {
    this.all.delete(player);
    await player.world.env?.close().catch(() => {});
  }

  /** Closes every one, even if some fail. */
  async close(): Promise<void> {
    this.closed = true;
    const closing = [...this.all].map(({ world }) => world.env?.close());
    this.all.clear();
    await Promise.allSettled(closing);
    await Promise.all(closing);
  }

  private async make(): Promise<Player> {
    const world = this.closed ? undefined : await World.create(this.task);
    if (!world || this.closed) {
      await world?.env?.close();
      throw new Error('The task has been closed.');
    }
    const [other] = this.all;
    if (world.env && other?.world.env?.sharesInstanceWith(world.env)) {
      throw new InputError(
        `The environment ${world.env.name} gave the same object twice. Episodes run at once, so make a new one each time.`,
      );
    }
    const player = new Player(world, this.task);
    this.all.add(player);
    return player;
  }
}
