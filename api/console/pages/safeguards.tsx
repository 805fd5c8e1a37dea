import type { FC } from 'hono/jsx';
import { isLive, type Snapshot } from '../../../contract/lease';
import { type FormValues, isBlank } from '../context';
import { listEmptied, readCheck, readEdits, toFormValues } from '../edits';
import { Card, Check, Field, Form, Submit } from '../parts';

// The form for `sandbox.update`.

const toSafeguardValues = ({ retain, save_every_seconds, idle_timeout_seconds, auto_extend }: Snapshot): FormValues =>
  toFormValues({ retain: retain?.join('\n'), save_every_seconds, idle_timeout_seconds, auto_extend });

/** The key keeps a refresh from emptying what is being typed, and still removes the form when the machine ends. */
export const Safeguards: FC<{ machine: Snapshot }> = ({ machine }) => {
  const shown = toSafeguardValues(machine);
  return (
    <div id="safeguards" class="stack" data-live="" data-key={isLive(machine) ? 'live' : 'ended'}>
      {isLive(machine) && (
        <Card id="safeguards-form" title="Safeguards" note="What this machine does by itself.">
          <Form to={`machines/${machine.sandbox_uid}/safeguards`} shown={shown}>
            <Field
              name="retain"
              label="Paths to keep"
              kind="lines"
              value={shown.retain}
              help="One on each line, in /workspace. They are saved while it runs and when it ends."
            />
            <Field
              name="save_every_seconds"
              label="Save every (seconds)"
              kind="number"
              value={shown.save_every_seconds}
              placeholder="300"
              help="For those paths. 0 saves only at the end."
            />
            <Field
              name="idle_timeout_seconds"
              label="End when idle for (seconds)"
              kind="number"
              value={shown.idle_timeout_seconds}
              placeholder="Never"
              help="With no work and no SSH session."
            />
            <Check
              name="auto_extend"
              label="Extend while a job runs"
              help="Within the project's limits."
              on={machine.auto_extend ?? false}
            />
            <Submit>Save safeguards</Submit>
          </Form>
        </Card>
      )}
    </div>
  );
};

export function readSafeguards(form: FormValues, machine: Snapshot): object {
  const edits = readEdits(form, toSafeguardValues(machine));
  const paths = edits.retain?.split(/\r?\n/).filter((line) => !isBlank(line));
  return {
    retain: paths?.length ? paths.map((path) => path.trim()) : undefined,
    save_every_seconds: edits.save_every_seconds,
    idle_timeout_seconds: edits.idle_timeout_seconds,
    auto_extend: readCheck(edits.auto_extend),
    clear: listEmptied(edits, ['retain', 'save_every_seconds', 'idle_timeout_seconds']),
  };
}
