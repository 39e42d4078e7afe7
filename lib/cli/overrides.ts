import { parse } from 'yaml';
import type { Overrides } from '../config/settings';
import { InputError, messageOf } from '../types/errors';

/** Arguments such as `optimizer.learningRate=3e-4`. Each value is read as YAML. */
export function parseOverrides(args: readonly string[]): Overrides {
  const entries = args.map((argument): [string, unknown] => {
    const [, key, value] = /^([^=]+)=(.*)$/s.exec(argument) ?? [];
    if (key === undefined || value === undefined) {
      throw new InputError(`${argument} is not an override. Write key=value, such as steps=20.`);
    }
    try {
      return [key, parse(value, { prettyErrors: false, logLevel: 'error' })];
    } catch (cause) {
      throw new InputError(`The value of ${key} is not valid YAML: ${messageOf(cause)}.`, {
        cause,
      });
    }
  });
  return Object.fromEntries(entries);
}
