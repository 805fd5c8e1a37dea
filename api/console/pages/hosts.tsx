import type { FC } from 'hono/jsx';
import { cleanAmount, type FormValues } from '../context';
import { readShown, toFieldText } from '../edits';
import { Check, Field } from '../parts';

// The `ssh` provider's hosts, as a part of its form.

export type Host = Record<string, string | number | null | undefined>;

const FIELDS = [
  { name: 'name', label: 'Name', help: 'Agents ask for it as the instance type.' },
  { name: 'host', label: 'Address' },
  { name: 'port', label: 'Port', placeholder: '22' },
  { name: 'user', label: 'User' },
  { name: 'host_public_key', label: 'Host key', help: 'The line in its /etc/ssh/ssh_host_ed25519_key.pub.' },
  { name: 'price_usd_per_hour', label: 'Price (USD an hour)', placeholder: 'Optional' },
];

/** One group of fields for each host, and an empty one for a new host. */
export const HostFields: FC<{ hosts: Host[] }> = ({ hosts }) => (
  <>
    {[...hosts, undefined].map((host, index) => (
      <fieldset>
        <legend>{host ? `Host ${host.name}` : 'Add a host'}</legend>
        {FIELDS.map((field) => (
          <Field {...field} name={fieldName(index, field.name)} value={host?.[field.name]} />
        ))}
        {host && <Check name={`remove.${index}`} label="Remove this host" help="When you save." on={false} />}
      </fieldset>
    ))}
  </>
);

const fieldName = (index: number, name: string): string => `settings.hosts.${index}.${name}`;

export function toHostValues(hosts: (Host | undefined)[]): FormValues {
  const values: FormValues = {};
  for (const [index, host] of hosts.entries()) {
    for (const { name } of FIELDS) values[fieldName(index, name)] = toFieldText(host?.[name]);
  }
  return values;
}

/** Today's hosts in the places that they had in the form. One that has been removed since is undefined. */
export function findShownHosts(form: FormValues, hosts: Host[]): (Host | undefined)[] {
  const shown = readShown(form);
  const found: (Host | undefined)[] = [];
  for (let index = 0; fieldName(index, 'name') in shown; index++) {
    found.push(hosts.find(({ name }) => name === shown[fieldName(index, 'name')]));
  }
  return found;
}

function readHostEdits(edits: FormValues, index: number): Host {
  const changes: Host = {};
  for (const { name } of FIELDS) {
    const typed = edits[fieldName(index, name)];
    if (typed !== undefined) changes[name] = name === 'price_usd_per_hour' ? cleanAmount(typed) : typed;
  }
  return changes;
}

/** Gives today's hosts with the edits made, or undefined if no host was edited. */
export function applyHostEdits(form: FormValues, edits: FormValues, hosts: Host[]): Host[] | undefined {
  if (!Object.keys(edits).some((name) => /^(settings\.hosts|remove)\./.test(name))) return undefined;
  const shownHosts = findShownHosts(form, hosts);
  const edited: Host[] = [];
  for (const host of hosts) {
    const index = shownHosts.indexOf(host);
    if (!edits[`remove.${index}`]) edited.push({ ...host, ...readHostEdits(edits, index) });
  }
  const added = readHostEdits(edits, shownHosts.length);
  return Object.keys(added).length > 0 ? [...edited, added] : edited;
}
