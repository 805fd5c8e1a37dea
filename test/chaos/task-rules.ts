/** The rules for tasks. Like the checker's others, they import nothing of the product. */

const HOUR_MS = 3_600_000;

/** Each run of a trial's program, in order, with what it noted in its machine's journal. */
function listRuns(marks: Map<string, number[]>, task_id: string, trial: number) {
  const names = [...marks.keys()].filter((mark) => mark.startsWith(`alive ${task_id}/${trial}/`));
  const runs = names.map((mark) => {
    const name = mark.slice('alive '.length);
    const times = marks.get(mark);
    return { name, from: times[0], to: times.at(-1), noted: (what: string) => marks.has(`${what} ${name}`) };
  });
  return runs.sort((a, b) => a.from - b.from);
}

function* eachTrial({ tasks, marks }) {
  for (const task of tasks) {
    for (const trial of task.ended?.trials ?? []) {
      const { task_id } = task.ended;
      yield { task, trial, name: `Trial ${trial.trial} of ${task_id}`, runs: listRuns(marks, task_id, trial.trial) };
    }
  }
}

function* twoLiveAttempts(evidence) {
  for (const { name, ids = [] } of evidence.tasks) if (new Set(ids).size > 1) yield `${name} became two tasks`;
  for (const { runs } of eachTrial(evidence)) {
    for (const [n, later] of runs.slice(1).entries())
      if (later.from < runs[n].to) yield `${later.name} began while ${runs[n].name} was alive`;
  }
}

/** The reasons for which a task of each kind may leave trials unfinished. Any may meet three bad machines in a row. */
const EXCUSES = { budget: ['spend_limit'], cancel: ['cancel'], lose: [], preempt: [], stop: [] };

function* wrongTrials(evidence) {
  for (const { name, trials, ended } of evidence.tasks) {
    if (ended && ended.trials.length !== trials.length) yield `${name} lost a trial`;
    const allSucceeded = ended?.trials.every(({ state }) => state === 'succeeded');
    if (ended && allSucceeded !== (ended.state === 'succeeded')) yield `${name} is ${ended.state}, unlike its trials`;
  }
  for (const { task, trial, name, runs } of eachTrial(evidence)) {
    const { CODE, STEPS } = task.trials[trial.trial];
    const weights = [trial.trial, ...Array.from({ length: STEPS }, (_, n) => n + 1)].join('.');
    const ranToItsEnd = runs.at(-1)?.noted('done');
    const { status, files } = trial.artifact ?? {};
    const lostItsLastSave = trial.exit_code === 0 && status !== 'available' && /machine was lost/.test(trial.detail);
    const failedByItself = CODE !== 0 && trial.exit_code === CODE;
    const isRight = {
      succeeded: CODE === 0 && ranToItsEnd && status === 'available' && files?.result?.text === `${weights}\n`,
      failed: trial.exit_code === task.unreadableCode || (ranToItsEnd && (failedByItself || lostItsLastSave)),
      cancelled: [...EXCUSES[task.kind], 'provision_failed'].includes(task.ended.reason),
    }[trial.state];
    if (!isRight)
      yield `${name} was reported as ${trial.state} (${trial.exit_code}, ${task.ended.reason}): ${trial.detail}`;
  }
}

function* badRestores(evidence) {
  for (const { task, trial, name, runs } of eachTrial(evidence)) {
    if (runs.some(({ noted }) => noted('damaged'))) yield `${name} was given a damaged checkpoint`;
    if (trial.state === 'failed' && trial.exit_code === task.unreadableCode) yield `${name} could not resume`;
  }
}

function* machinesLeft({ tasks, taskLeases }) {
  for (const { ended } of tasks) if (ended?.sandbox_uids.length > 0) yield `${ended.task_id} ended with live machines`;
  for (const { sandbox_uid, status } of taskLeases) if (status !== 'terminated') yield `${sandbox_uid} is ${status}`;
}

/** By the cloud's books. A machine counts until its deletion was first asked for. */
function* pastABudget({ tasks, taskLeases, books }) {
  for (const { name, usdPerHour, ended } of tasks.filter((task) => task.ended?.budget_usd)) {
    const own = taskLeases.filter(({ experiment_id }) => experiment_id === name);
    const isOwn = (thing) => own.some(({ sandbox_uid }) => thing.name.includes(sandbox_uid.slice('sbx_'.length)));
    const machines = books.filter((thing) => thing.kind === 'machine' && isOwn(thing));
    const billedMs = ({ madeAt, goneAt, deletionAskedAt }) =>
      Math.min(goneAt ?? Date.now(), deletionAskedAt ?? Date.now()) - madeAt;
    const usd = (machines.reduce((sum, machine) => sum + billedMs(machine), 0) / HOUR_MS) * usdPerHour;
    if (usd > ended.budget_usd)
      yield `${ended.task_id} cost $${usd.toFixed(4)}, with a budget of $${ended.budget_usd.toFixed(4)}`;
  }
}

export const TASK_RULES = {
  two_live_attempts: twoLiveAttempts,
  wrong_trials: wrongTrials,
  bad_restores: badRestores,
  machines_left: machinesLeft,
  past_a_budget: pastABudget,
};
