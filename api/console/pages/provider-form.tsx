import type { FC } from 'hono/jsx';
import type { ConfigureRequest } from '../../../operations/providers/configure';
import { getDefinition } from '../../../providers/clouds';
import { cleanAmount, type FormValues, isBlank, type ReplyOf } from '../context';
import { listEmptied, readCheck, readEdits, toFieldText, toFormValues } from '../edits';
import { humanize } from '../format';
import { Check, Field, Form } from '../parts';
import { applyHostEdits, findShownHosts, type Host, HostFields, toHostValues } from './hosts';

// Makes a provider's form from the fields that `provider.list` gives, and reads it back for `provider.configure`.

export type Provider = ReplyOf<'provider.list'>['providers'][number];
type Configuration = Omit<ConfigureRequest, 'provider' | 'daily_limit_usd'> & { daily_limit_usd?: string };
type ProviderField = Provider['setting_fields'][number];

export const isFromEnvironment = ({ provider }: Provider): boolean =>
  getDefinition(provider).credentialVariables !== undefined;

const credentialFields = (provider: Provider): ProviderField[] =>
  isFromEnvironment(provider) ? [] : provider.credential_fields;

const hasHosts = (provider: Provider): boolean => provider.setting_fields.some(({ name }) => name === 'hosts');

const settingFields = (provider: Provider): ProviderField[] =>
  provider.setting_fields.filter(({ name }) => name !== 'hosts');

const listHosts = (provider: Provider): Host[] => (provider.settings.hosts ?? []) as Host[];

function toProviderValues(provider: Provider, hosts: (Host | undefined)[] = listHosts(provider)): FormValues {
  // Whoever enters credentials for the first time most likely wants to use them, so Enabled starts checked.
  const isFirstSetUp = !provider.configured && credentialFields(provider).length > 0;
  const values = toFormValues({ daily_limit_usd: provider.daily_limit_usd, enabled: provider.enabled || isFirstSetUp });
  for (const { name, default: defaultValue } of settingFields(provider)) {
    const text = toFieldText(provider.settings[name]);
    values[`settings.${name}`] = text === toFieldText(defaultValue) ? '' : text;
  }
  return { ...values, ...toHostValues(hosts) };
}

function credentialKind(name: string): 'lines' | 'text' | 'secret' {
  if (/_json$|^private_key$/.test(name)) return 'lines';
  return name.endsWith('_id') ? 'text' : 'secret';
}

function credentialPlaceholder({ configured }: Provider, required: boolean): string | undefined {
  if (!required) return 'Optional';
  return configured ? 'Stored' : undefined;
}

export const ProviderForm: FC<{ provider: Provider; to: string; verifyAt: string }> = ({ provider, to, verifyAt }) => {
  const credentials = credentialFields(provider);
  const settings = settingFields(provider);
  const shown = toProviderValues(provider);
  return (
    <Form to={to} shown={shown}>
      {credentials.length > 0 && (
        <fieldset>
          <legend>Credentials</legend>
          <p class="note wide">
            {provider.configured
              ? 'They are stored encrypted and never shown. Leave them all blank to keep them.'
              : 'They are stored encrypted and never shown again.'}
          </p>
          {credentials.map(({ name, description, required }) => (
            <Field
              name={`credentials.${name}`}
              label={humanize(name)}
              kind={credentialKind(name)}
              placeholder={credentialPlaceholder(provider, required)}
              help={description}
            />
          ))}
        </fieldset>
      )}
      {settings.length > 0 && (
        <fieldset>
          <legend>Settings</legend>
          <p class="note wide">A blank field takes its default.</p>
          {settings.map(({ name, description, type, default: defaultValue }) => (
            <Field
              name={`settings.${name}`}
              label={humanize(name)}
              value={shown[`settings.${name}`]}
              placeholder={toFieldText(defaultValue)}
              help={type === 'array' ? `${description} Separate them with commas.` : description}
            />
          ))}
        </fieldset>
      )}
      {hasHosts(provider) && <HostFields hosts={listHosts(provider)} />}
      <fieldset>
        <legend>Use</legend>
        <Field
          name="daily_limit_usd"
          label="Daily limit (USD)"
          kind="number"
          value={provider.daily_limit_usd}
          placeholder="No limit"
          help="What this project may spend here in a UTC day."
        />
        <Check
          name="enabled"
          label="Enabled"
          help="Agents may rent here. Enabling verifies first, and a failure changes nothing."
          on={!isBlank(shown.enabled)}
        />
      </fieldset>
      <div class="buttons">
        <button type="submit" class="primary">
          Save
        </button>
        <button type="submit" formaction={verifyAt}>
          Verify
        </button>
      </div>
    </Form>
  );
};

/** Reads the fields named `<group>.<name>` that were filled in. Gives undefined if none was. */
function readGroup(form: FormValues, group: string, fields: ProviderField[]): Record<string, unknown> | undefined {
  const values: Record<string, string | string[]> = {};
  for (const { name, type } of fields) {
    const text = form[`${group}.${name}`] ?? '';
    if (isBlank(text)) continue;
    values[name] = type === 'array' ? text.split(',').filter((part) => !isBlank(part)) : text;
  }
  return Object.keys(values).length > 0 ? values : undefined;
}

export function readConfiguration(provider: Provider, form: FormValues): Configuration {
  const edits = readEdits(form, toProviderValues(provider, findShownHosts(form, listHosts(provider))));
  const settings = readGroup(edits, 'settings', settingFields(provider));
  const hosts = applyHostEdits(form, edits, listHosts(provider));
  const clearable = ['daily_limit_usd', ...settingFields(provider).map(({ name }) => `settings.${name}`)];
  return {
    credentials: readGroup(form, 'credentials', credentialFields(provider)),
    settings: hosts ? { ...settings, hosts } : settings,
    // Before the first set-up the box is checked although nothing is enabled, so it counts even if it was not touched.
    enabled: readCheck(provider.configured ? edits.enabled : form.enabled),
    daily_limit_usd: cleanAmount(edits.daily_limit_usd),
    clear: listEmptied(edits, clearable).map((name) => name.replace('settings.', '')),
  };
}
