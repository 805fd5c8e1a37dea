import { JOURNAL } from './clouds';
import type { Dice } from './dice';
import { SECRET } from './projects';
import { WORK, writerScript } from './written-files';

export const KEPT = 'kept.txt';
export const JOB_KINDS = { quick: 9, slow: 3, secret: 2, cancel: 2, launcher: 2, outputs: 1, timeout: 1, no_cwd: 1 };

export const SAVE_EVERY_SECONDS = 5;

const ENV_VALUE = 'MARKER-env-value';
/** A round takes half a second. */
const ENDLESS_ROUNDS = 1200;

const noteInJournal = (what: string, name: string) => `echo "${what} ${name} $EPOCHREALTIME" >>${JOURNAL}`;

/** Notes its start and its end in the machine's journal. It adds no single quote, and no secret. */
export function script(name: string, body: string, code: number) {
  const note = (what: string) => noteInJournal(what, name);
  return `${note('start')}; echo ${name}; echo ${name} >>${KEPT}; ${body}; ${note('end')}; exit ${code}`;
}

/** The arguments of a `sandbox.run`, and the `code` with which it exits if it is left to. */
export function jobOf(name: string, kind: string, dice: Dice, seconds = 600) {
  const code = dice.pick([0, 0, 0, 0, 1, 3, 255]);
  const run = (body: string, more = {}) => ({ code, input: { name, command: script(name, body, code), ...more } });
  const nap = `sleep ${dice.between(2, 25) / 10}`;
  switch (kind) {
    case 'slow':
      return run(nap);
    case 'cancel':
      return run(dice.chance(0.5) ? nap : 'sleep 600');
    case 'long':
      return run(`sleep ${seconds}`);
    case 'timeout':
      return run('sleep 600', { timeout_seconds: 1 });
    case 'no_cwd':
      return run(':', { cwd: 'nowhere' });
    case 'outputs':
      return run(`mkdir ${name}.out; echo ${name} >${name}.out/result`, { outputs: `${name}.out` });
    case 'launcher':
      return run(`merv_run ${name}-launch -- bash -c '${script(`${name}-launch`, nap, code)}'`);
    case 'secret':
      return run(`echo "$TOKEN"; [ \${#TOKEN}.\${#VALUE} = ${SECRET.length}.${ENV_VALUE.length} ] || exit 99`, {
        secrets: ['TOKEN'],
        env: { VALUE: ENV_VALUE },
      });
    default:
      return run(':');
  }
}

/** A job that writes files for several saves, or until its lease ends. */
export function writerJob(name: string, dice: Dice, { isEndless }) {
  const rounds = isEndless ? ENDLESS_ROUNDS : dice.between(22, 34);
  const large = dice.pick([[], ['own'], ['shared'], ['shared']]);
  const body = writerScript(name, rounds, large, (what) => noteInJournal(what, name));
  const saves = { outputs: WORK, save_every_seconds: SAVE_EVERY_SECONDS };
  return { code: 0, input: { name, command: script(name, body, 0), ...saves } };
}
