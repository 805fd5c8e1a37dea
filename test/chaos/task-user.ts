import { setTimeout as sleep } from 'node:timers/promises';
import { type Caller, persist } from './caller';
import { JOURNAL } from './clouds';
import type { Dice } from './dice';

/**
 * Dealt in turn. `lose` has a machine die, `preempt` has two spot machines taken back, `stop` has an operator end one,
 * and `budget` runs out of money.
 */
export const TASK_KINDS = ['lose', 'preempt', 'stop', 'budget', 'cancel'];
/** What the program exits with if it cannot read its newest checkpoint. */
const UNREADABLE = 42;
const BUDGET_SECONDS = 75;

/**
 * Trains as Hugging Face's Trainer does: it writes each checkpoint in place, deletes old ones, and resumes from the
 * highest, even if that is half written. Its weights depend on every step, so a wrong restore shows in the result.
 */
const TRAINER = `#!/bin/bash
run=$MERV_TASK_ID/$MERV_TRIAL/$MERV_ATTEMPT-$SRANDOM
note() { echo "$1 $run $EPOCHREALTIME" >>${JOURNAL}; }
work() { for _ in $(seq "$1"); do note alive; sleep 0.5; done; }
note alive
cd "$MERV_OUTPUT_DIR" || exit
step=0 weights=$MERV_TRIAL
newest=$(ls -d checkpoint-* 2>/dev/null | sort -V | tail -1)
if [ "$newest" ]; then
  [ -s "$newest/sums" ] || { note half; exit ${UNREADABLE}; }
  sha256sum --status -c "$newest/sums" || { note damaged; exit ${UNREADABLE}; }
  step=\${newest#*-} weights=$(cat "$newest/weights")
  note resumed
fi
while [ $((++step)) -le "$STEPS" ]; do
  work 7
  weights=$weights.$step
  mkdir checkpoint-$step
  echo "$weights" >checkpoint-$step/weights
  head -c 200000 /dev/urandom >checkpoint-$step/optimizer
  work 2
  sums=$(sha256sum checkpoint-$step/*)
  echo "$sums" >checkpoint-$step/sums
  rm -rf checkpoint-$((step - 2))
  echo "{\\"step\\": $step}" >>metrics.jsonl
done
echo "$weights" >result
note done
exit "$CODE"
`;

/** One agent's use of one task. `told` is all that it asked and was answered. */
export class TaskUser {
  readonly told;
  private readonly caller: Caller;

  constructor(
    private readonly run,
    private readonly project,
    private readonly dice: Dice,
    { name, kind },
  ) {
    this.caller = project.caller;
    this.told = { name, kind, unreadableCode: UNREADABLE };
  }

  async use() {
    const { told, dice, caller } = this;
    const isSpot = told.kind === 'preempt';
    const { provider, offer } = dice.pick(this.project.clouds.filter((cloud) => !isSpot || cloud.spotRates));
    const isEndless = told.kind === 'budget' || told.kind === 'cancel';
    told.trials = [0, 0, dice.pick([0, 3])].map((CODE) => ({ CODE, STEPS: isEndless ? 500 : dice.between(6, 9) }));
    told.usdPerHour = offer.price_usd_per_hour;
    const input = {
      provider,
      instance_type: offer.instance_type,
      market: isSpot ? 'spot' : undefined,
      experiment_id: told.name,
      command: './train.sh',
      files: { 'train.sh': TRAINER },
      setup: 'sleep 1',
      trials: told.trials,
      trials_per_machine: 2,
      max_machines: 2,
      save_every_seconds: 5,
      stop_grace_seconds: 5,
      budget_usd: told.kind === 'budget' ? (told.usdPerHour * BUDGET_SECONDS) / 3600 : undefined,
      secrets: ['TOKEN'],
      idempotency_key: told.name,
    };
    const replies = await Promise.all([1, 2].map(() => caller.call('task.submit', input)));
    told.ids = replies.map(({ task_id }) => task_id);
    if (isSpot) await this.interfere({ withNotice: true });
    if (told.kind !== 'budget') await this.interfere();
    told.ended = await this.follow(({ finished_at }) => finished_at !== null);
  }

  /** Waits until a trial has been saved, and strikes soon after. */
  private async interfere({ withNotice = false } = {}) {
    const { told, dice, run } = this;
    const hasProgress = ({ state, metrics }) => state === 'running' && metrics !== null;
    await this.follow(({ trials, finished_at }) => trials.some(hasProgress) || finished_at !== null);
    await sleep(dice.between(0, 4500));
    const { task_id, sandbox_uids } = await this.follow(() => true);
    if (told.kind === 'cancel') await this.caller.call('task.cancel', { task_id });
    else if (sandbox_uids.length === 0) return;
    else if (told.kind === 'preempt')
      await run.clouds.preempt(sandbox_uids[0], withNotice ? dice.between(3000, 15_000) : 0);
    else if (told.kind === 'lose') run.clouds.killMachine(sandbox_uids[0], dice);
    else await this.project.operator('sandbox.terminate', { sandbox_uid: sandbox_uids[0] });
  }

  /** A task may take long, so the service counts as stuck only when nothing about the task changes. */
  private async follow(isThere) {
    const [task_id] = this.told.ids;
    const describe = ({ trials, sandbox_uids, state }) => JSON.stringify([trials, sandbox_uids, state]);
    let task = await this.caller.call('task.get', { task_id });
    while (!isThere(task)) {
      const before = describe(task);
      const readIfChanged = async () => {
        const now = await this.caller.call('task.get', { task_id });
        return describe(now) !== before && now;
      };
      task = await persist(`news of ${task_id}`, readIfChanged, 1000);
    }
    return task;
  }
}
