import { invalid } from '../../contract/errors';
import { nearestName } from '../../contract/input';
import type { Filters } from '../../contract/offer';
import { findDefinition } from '../../providers/clouds';
import type { ProviderDefinition } from '../../providers/provider';
import { definitions } from '../../providers/registry';

/** Takes a provider's name as people type it, and refuses an unknown one with the nearest that exists. */
export function resolveProvider(typed: string): ProviderDefinition {
  const definition = findDefinition(typed);
  if (definition) return definition;
  const names = definitions.map(({ name }) => name);
  const aliases = definitions.flatMap((each) => each.aliases ?? []);
  const nearest = findDefinition(nearestName(typed, [...names, ...aliases]))?.name;
  throw invalid('provider', `there is none of that name. Did you mean ${nearest}? They are ${names.join(', ')}.`);
}

export function withCanonicalProvider<T extends Filters>(request: T): T {
  return { ...request, provider: request.provider && resolveProvider(request.provider).name };
}
