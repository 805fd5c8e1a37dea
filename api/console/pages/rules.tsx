import type { FC } from 'hono/jsx';
import { invalid } from '../../../contract/errors';
import { cleanAmount, type FormValues, isBlank, type Project } from '../context';
import { listEmptied, readCheck, readEdits, toFormValues } from '../edits';
import { Card, Check, Field, Form, Submit } from '../parts';

// The form for a project's rules. Each field has the name that `project.update` gives it.

const HOUR_SECONDS = 3600;

/** A blank one does not apply. */
const LIMIT_FIELDS = [
  { name: 'daily_limit_usd', label: 'Daily limit (USD)', help: 'For all clouds together, in a UTC day.' },
  { name: 'monthly_limit_usd', label: 'Monthly limit (USD)', help: 'In a UTC month.' },
  { name: 'experiment_limit_usd', label: 'Experiment limit (USD)', help: 'For each experiment. It never resets.' },
  { name: 'max_price_usd_per_hour', label: 'Highest price (USD an hour)', help: 'For one machine.' },
  { name: 'max_sandboxes', label: 'Machines at once', help: 'All that are not terminated.' },
  { name: 'max_lifetime_seconds', label: 'Longest lease (hours)', help: 'Extensions included.' },
] as const;

/** These always have a value. */
const SAVE_FIELDS = [
  {
    name: 'max_save_seconds',
    label: 'Longest hold for a save (hours)',
    help: 'How long an ending machine is kept, and bills, past its grace while its files are saved.',
  },
  {
    name: 'backstop_seconds',
    label: 'Backstop for results (hours)',
    help: 'How long past its expiry a machine with results to keep waits, and bills, while this service is off.',
  },
  {
    name: 'rescue_mib',
    label: 'Largest rescue (MiB)',
    help: 'What is kept of /workspace when a machine ends with no confirmed release. 0 turns it off.',
  },
] as const;

const NUMBER_NAMES = [...LIMIT_FIELDS, ...SAVE_FIELDS].map(({ name }) => name);

const isShownInHours = (name: string): boolean => name.endsWith('_seconds');

/** Four decimals are enough for the hours to convert back to the same second. */
const toHours = (seconds: number | null): number | null =>
  seconds === null ? null : Number((seconds / HOUR_SECONDS).toFixed(4));

function toRuleValues(project: Project): FormValues {
  const { name, require_approval, paused } = project;
  const values: Record<string, unknown> = { name, require_approval, paused };
  for (const rule of NUMBER_NAMES) values[rule] = isShownInHours(rule) ? toHours(project[rule]) : project[rule];
  return toFormValues(values);
}

export const Rules: FC<{ project: Project }> = ({ project }) => {
  const shown = toRuleValues(project);
  return (
    <Card
      id="rules"
      title="Limits and rules"
      note="A blank limit does not apply, and 0 is a real one. Lowering one ends no lease."
    >
      <Form to={`projects/${project.project_id}`} shown={shown}>
        {LIMIT_FIELDS.map((field) => (
          <Field {...field} kind="number" value={shown[field.name]} placeholder="No limit" />
        ))}
        {SAVE_FIELDS.map((field) => (
          <Field {...field} kind="number" value={shown[field.name]} required />
        ))}
        <Field name="name" label="Project name" value={project.name} required />
        <Check
          name="require_approval"
          label="Require approval"
          help="A new experiment waits for you."
          on={project.require_approval}
        />
        <Check name="paused" label="Paused" help="Refuses requests and extensions." on={project.paused} />
        <Submit>Save limits</Submit>
      </Form>
    </Card>
  );
};

function readHoursAsSeconds(name: string, typed: string | undefined): number {
  const hours = Number(typed);
  if (!Number.isFinite(hours) || hours < 0) throw invalid(name, 'give a number of hours, such as 24.');
  return Math.round(hours * HOUR_SECONDS);
}

export function readRules(form: FormValues, project: Project): { name?: string; [rule: string]: unknown } {
  const edits = readEdits(form, toRuleValues(project));
  const [emptied] = listEmptied(edits, ['name', ...SAVE_FIELDS.map(({ name }) => name)]);
  if (emptied) throw invalid(emptied, 'it cannot be blank.');
  const numbers: Record<string, unknown> = {};
  for (const name of NUMBER_NAMES) {
    if (isBlank(edits[name])) continue;
    numbers[name] = isShownInHours(name) ? readHoursAsSeconds(name, edits[name]) : cleanAmount(edits[name]);
  }
  return {
    ...numbers,
    clear: listEmptied(edits, NUMBER_NAMES),
    name: edits.name,
    require_approval: readCheck(edits.require_approval),
    paused: readCheck(edits.paused),
  };
}
