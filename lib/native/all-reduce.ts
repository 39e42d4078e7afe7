/**
 * Sums each number over the processes that train together. Whatever spans an optimiser step goes
 * through here, so that no process decides alone. Training runs in one process: it is the identity.
 */
export async function allReduce<Key extends string>(
  numbers: Record<Key, number>,
): Promise<Record<Key, number>> {
  return numbers;
}
