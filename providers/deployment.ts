import type { ProviderSettings } from '../contract/settings';
import type { ProviderDefinition } from './provider';
import { definitions } from './registry';

type Env = Record<string, string | undefined>;

/** Reads what a deployment's variables decide about providers. The caller has left blank variables out of `env`. */
export function readProviderSettings(env: Env, allowsOwnHost: boolean): ProviderSettings {
  const settings: ProviderSettings = { providerCredentials: {}, providersOff: [] };
  for (const definition of definitions) {
    const { name, runsOnServiceHost, credentialVariables } = definition;
    if (runsOnServiceHost && !allowsOwnHost) settings.providersOff.push(name);
    if (!credentialVariables) continue;

    const fields = Object.entries(credentialVariables).map(([field, variable]) => [field, env[variable]] as const);
    const setCount = fields.filter(([, value]) => value !== undefined).length;
    if (setCount === 0) settings.providerCredentials[name] = null;
    else if (setCount === fields.length) settings.providerCredentials[name] = Object.fromEntries(fields);
    else throw new Error(`Set both ${listCredentialVariables(definition)}, or neither.`);
  }
  return settings;
}

/** The variables that hold a provider's credentials, as a part of a sentence. */
export const listCredentialVariables = ({ credentialVariables = {} }: ProviderDefinition): string =>
  Object.values(credentialVariables).join(' and ');

/** What to tell an operator who looks for these credentials in a project. */
export const explainCredentialVariables = (definition: ProviderDefinition): string =>
  `${definition.title} takes its token from ${listCredentialVariables(definition)}. Set them and restart.`;
