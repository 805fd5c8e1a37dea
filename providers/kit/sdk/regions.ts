import { z } from 'zod';
import type { MachineRef } from '../../../contract/machine';
import { ProviderError } from '../../provider';

/** A setting that lists a cloud's regions or zones, each once. */
export const regionsSetting = (pattern: RegExp, defaults: string[], description: string) =>
  z
    .array(z.string().trim().toLowerCase().regex(pattern, `must be a name such as ${defaults[0]}`))
    .min(1)
    .overwrite((names) => [...new Set(names)])
    .default(defaults)
    .describe(description);

/** For clouds in which a machine can be found only in its own region or zone. */
export function requireRegion({ name, region }: MachineRef): string {
  if (region) return region;
  throw new ProviderError('invalid', `${name} has no region.`);
}
