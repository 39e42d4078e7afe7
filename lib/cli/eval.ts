import { evaluate } from '../api/evaluate';
import type { Context, Output } from './command';
import { describeEvaluation } from './format';
import { parseOverrides } from './overrides';

export async function evalCommand(
  source: string,
  args: readonly string[],
  { progress, signal }: Context,
): Promise<Output> {
  const overrides = parseOverrides(args);
  progress.status(`Evaluating ${source}`);
  const result = await evaluate(source, {
    overrides,
    signal,
    onDownload: (download) => progress.download(download),
  });
  const best = Object.entries(result.passAtK).map(([k, value]) => `pass@${k} ${value.toFixed(3)}`);
  return { text: `${source}: ${describeEvaluation(result)}; ${best.join(', ')}`, json: result };
}
