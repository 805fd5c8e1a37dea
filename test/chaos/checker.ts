import { readFileSync } from 'node:fs';
import { lostSavedFiles } from './saved-files-rule';
import { TASK_RULES } from './task-rules';

/** Judges a run by the contract alone. It imports nothing of the product, so that it cannot share its mistakes. */

const DAY_MS = 86_400_000;
/** Between a job's last line and its receipt, on a loaded computer. */
const RECEIPT_MS = 10_000;
const OUTCOME = ['state', 'status', 'exit_code', 'reason'];

const time = (iso: string | null) => (iso ? Date.parse(iso) : Number.POSITIVE_INFINITY);
const goneAt = (thing) => thing.goneAt ?? Number.POSITIVE_INFINITY;
const outcomeOf = (job) => OUTCOME.map((field) => String(job[field])).join(' ');
const lines = (text?: string) => text?.split('\n') ?? [];

/** Joins each lease with what its caller was told and what the cloud held for it. */
function join({ leases, rentals, books, journal }) {
  const marks = new Map<string, number[]>();
  for (const line of journal) {
    const [what, name, seconds] = line.split(' ');
    marks.set(`${what} ${name}`, [...(marks.get(`${what} ${name}`) ?? []), Number(seconds) * 1000]);
  }
  const cases = leases.map((lease) => {
    const held = books.filter(({ name }) => name.includes(lease.sandbox_uid.slice('sbx_'.length)));
    const machines = held.filter(({ kind }) => kind === 'machine');
    const told = rentals.find(({ uids }) => uids.includes(lease.sandbox_uid));
    const faults = machines.flatMap((machine) => machine.faults);
    const met = (kinds: string[], since = 0) =>
      faults.some(({ kind, until }) => kinds.includes(kind) && until >= since);
    // The earliest that the service may have begun to end it.
    const dueAt = Math.min(time(lease.expires_at), told?.releasedAt ?? Number.POSITIVE_INFINITY);
    return { lease, uid: lease.sandbox_uid, told, held, machines, met, dueAt };
  });
  return { cases, marks, asked: cases.filter(({ told }) => told) };
}

function* leaked({ books }) {
  for (const { kind, name, provider, goneAt } of books)
    if (goneAt === null) yield `${provider} still holds ${kind} ${name}`;
}

function* rentedTwice({ rentals, books, cases, taskLeases }) {
  for (const { name, uids } of rentals) if (new Set(uids).size > 1) yield `${name} was given ${uids.join(' and ')}`;
  const owned = new Set(cases.flatMap(({ held }) => held));
  const isOfATask = ({ name }) => taskLeases.some(({ sandbox_uid }) => name.includes(sandbox_uid.slice('sbx_'.length)));
  for (const thing of books)
    if (!owned.has(thing) && !isOfATask(thing) && thing.goneAt !== null) yield `${thing.name} was made for no lease`;
  for (const { uid, told, machines } of cases) {
    if (!told) yield `${uid} was rented, and no caller was told of it`;
    for (const [n, later] of machines.entries()) {
      for (const earlier of machines.slice(0, n)) {
        if (goneAt(earlier) > later.madeAt) yield `${uid} held two machines at once`;
        else if (earlier.name === later.name || !told?.search) yield `${uid} was ordered twice`;
      }
    }
  }
}

function* terminatedWhileHeld({ cases }) {
  for (const { uid, lease, told, held } of cases) {
    const at = Math.min(time(lease.terminated_at), told?.terminatedAt ?? Number.POSITIVE_INFINITY);
    // A key costs nothing, so it may be left to the sweep.
    for (const thing of held)
      if (thing.kind !== 'key' && goneAt(thing) > at) yield `${uid} was terminated before its ${thing.kind} was gone`;
  }
}

function* runTwice({ marks, rentals }) {
  for (const [mark, times] of marks)
    if (mark.startsWith('start ') && times.length > 1) yield `${mark.slice(6)} started ${times.length} times`;
  for (const { name, ids = [] } of rentals.flatMap(({ jobs }) => jobs))
    if (new Set(ids).size > 1) yield `${name} became ${ids.join(' and ')}`;
}

/** Whether the machine's journal, the faults and the caller's own acts bear an outcome out. */
function isTrue(job, sent, { lease, told, met, dueAt }, marks) {
  const [startedAt] = marks.get(`start ${sent.name}`) ?? [];
  const [endedAt] = marks.get(`end ${sent.name}`) ?? [];
  const code = job.exit_code;
  switch (`${job.state} ${job.status} ${job.reason}`) {
    case 'succeeded finished exit':
      return code === 0 && sent.code === 0 && !!endedAt;
    case 'failed finished exit':
      return code > 0 && code === sent.code && !!endedAt;
    case 'failed finished launch_failed':
      return code > 0 && sent.kind === 'no_cwd' && !startedAt;
    case 'timed_out finished timeout':
      return code === 124 && sent.kind === 'timeout';
    case 'cancelled finished cancel':
      return code > 0 && sent.kind === 'cancel';
    case 'cancelled lost lease_ended': {
      const endingAt = lease.end_reason === 'machine_lost' ? 0 : dueAt;
      const shouldHaveHeld =
        told.ending === 'auto_extend' && lease.end_reason === 'expired' && startedAt < dueAt - RECEIPT_MS;
      const hadEnded = endedAt < Math.min(dueAt, time(job.finished_at)) - RECEIPT_MS;
      return code === null && time(job.finished_at) >= endingAt && !hadEnded && !shouldHaveHeld;
    }
    case 'failed lost lost':
      return code === null && met(['reboot'], sent.sentAt);
    case 'failed unknown machine_lost':
      return code === null && met(['death']);
    case 'failed unknown lease_ended': {
      const crossedTheEnd = sent.answeredAt >= dueAt || (lease.end_reason === 'idle' && sent.tries > 1);
      return code === null && (crossedTheEnd || met(['death', 'reboot', 'stall', 'outage'], sent.sentAt));
    }
    default:
      return false;
  }
}

function* wrongOutcomes({ asked, marks }) {
  for (const each of asked) {
    const { uid, lease, told, met } = each;
    const launches = told.jobs
      .filter(({ kind }) => kind === 'launcher')
      .map((parent) => ({ ...parent, name: `${parent.name}-launch`, kind: 'launch', first: undefined }));
    for (const sent of [...told.jobs, ...launches]) {
      const { name, kind, first, ids = [] } = sent;
      const [job, twin] = lease.jobs.filter((listed) => listed.name === name);
      const started = marks.has(`start ${name}`);
      if (twin) yield `${name} is listed twice on ${uid}`;
      if (!job) {
        // A launch is known only from its machine.
        const isMissing = kind === 'launch' ? started && !met(['death'], sent.sentAt) : started || ids.length > 0;
        if (isMissing) yield `${name} ran or was accepted on ${uid}, and is not listed`;
        continue;
      }
      const where = `${name} (${kind}, ${job.job_id} on ${uid})`;
      if (kind !== 'launch' && !ids.includes(job.job_id)) yield `${where} was refused, and is listed`;
      if (!isTrue(job, sent, each, marks)) yield `${where} was reported as ${outcomeOf(job)}`;
      if (first && outcomeOf(first) !== outcomeOf(job)) yield `${where} changed from ${outcomeOf(first)}`;
      if (first?.reason === 'exit' && lines(first.stdout).filter((line) => line === name).length !== 1)
        yield `${where} has the wrong log`;
    }
  }
}

function* wrongEndings({ asked }) {
  for (const { uid, lease, told, machines, met, dueAt } of asked) {
    const ran = told.ran || lease.jobs.length > 0;
    const isRight = {
      released: told.releasedAt <= time(lease.terminated_at),
      expired: time(lease.expires_at) <= time(lease.terminated_at),
      idle: told.ending === 'idle',
      machine_lost: met(['death']),
      no_capacity: !ran && machines.length === 0,
      // Only a machine that died, or an order that never became one.
      provision_failed: !ran && (machines.length === 0 || met(['death'])),
    }[lease.end_reason];
    if (lease.status !== 'terminated' || !isRight)
      yield `${uid} is ${lease.status} (${lease.end_reason}): ${lease.detail}`;
    else if (ran && lease.end_reason !== 'idle' && !met(['death']) && goneAt(machines.at(-1)) < dueAt)
      yield `${uid} lost its machine before its time`;
  }
}

function* brokenExtensions({ asked }) {
  for (const { uid, lease, told, machines, met } of asked) {
    for (const { expires_at } of told.grants.slice(1)) {
      const cutShort = lease.end_reason === 'expired' && !met(['death']) && goneAt(machines.at(-1)) < time(expires_at);
      if (cutShort || time(lease.expires_at) < time(expires_at)) yield `${uid} did not last until ${expires_at}`;
    }
    const granted = told.grants.reduce((sum, { seconds }) => sum + seconds, 0);
    if (told.ending === 'auto_extend' ? lease.time_limit < granted : lease.time_limit !== granted)
      yield `${uid} was granted ${granted} s, and has ${lease.time_limit}`;
  }
}

/** After each grant: the time promised to leases that were seen live later, and the cloud's books for the others. */
function* pastALimit({ projects, asked }) {
  for (const { name, limit } of projects.filter((project) => project.limit)) {
    const own = asked.filter(({ lease }) => lease.project === name);
    for (const { at } of own.flatMap(({ told }) => told.grants)) {
      const midnight = at - (at % DAY_MS);
      const today = (from: number, to: number) =>
        Math.max(0, Math.min(to, midnight + DAY_MS) - Math.max(from, midnight));
      let ms = 0;
      for (const { lease, told, machines } of own) {
        const seconds = told.grants.reduce((sum, grant) => sum + (grant.at <= at ? grant.seconds : 0), 0);
        if (!lease.ordered_at || seconds === 0) continue;
        const expiry = time(lease.ordered_at) + seconds * 1000;
        if (told.liveAt >= at) ms += today(time(lease.ordered_at), expiry);
        else for (const machine of machines) ms += today(machine.madeAt, Math.min(goneAt(machine), at, expiry));
      }
      const usd = (ms / 3_600_000) * limit.usdPerHour;
      if (usd > limit.usd + 1e-6)
        yield `${name} had $${usd.toFixed(4)} admitted, with a limit of $${limit.usd.toFixed(4)}`;
    }
  }
}

/** Whether an artifact says that it is complete, and has that line in one of its text files. */
const holdsLine = (artifact, line: string) =>
  artifact?.status === 'available' &&
  Object.values(artifact.files ?? {}).some(({ text }) => lines(text).includes(line));

function* lostResults({ asked, marks }) {
  for (const { uid, lease, told, met, dueAt } of asked) {
    if (met(['death'])) continue;
    // A rescue was not asked for, so it waits only briefly for a machine that does not answer.
    const owesRescue = lease.end_reason === 'expired' && !told.retains && !met(['outage', 'stall', 'reboot'], dueAt);
    if (lease.end_reason === 'released' && lease.rescued) yield `${uid} was released, and rescued all the same`;
    for (const { name, kind, sentAt } of told.jobs) {
      const job = lease.jobs.find((listed) => listed.name === name);
      const wasKilledEarly = marks.has(`stopping ${name}`) && !marks.has(`checkpoint ${name}`);
      if (wasKilledEarly && !met(['reboot'], sentAt)) yield `${name} on ${uid} was killed within its stop grace`;
      const hasWritten = kind === 'writer' && Object.keys(lease.disk).length > 0;
      if (hasWritten && job?.artifact?.status !== 'available')
        yield `${name} on ${uid} lacks some outputs: ${job?.artifact?.error}`;
      if (job?.reason !== 'exit' && !hasWritten) continue;
      if (kind === 'outputs' && !holdsLine(job.artifact, name)) yield `${name} on ${uid} has no outputs`;
      if (told.retains && !holdsLine(lease.retained, name))
        yield `${uid} did not retain the work of ${name}: ${lease.retain_error}`;
      if (owesRescue && !holdsLine(lease.rescued, name)) yield `${uid} did not rescue the work of ${name}`;
    }
  }
}

function* wrongWebhooks({ projects, cases, webhooks }) {
  for (const { type, signed } of webhooks) if (!signed) yield `A ${type} had a bad signature`;
  const sent = (type: string, field: string, id: string) =>
    webhooks.filter((event) => event.type === type && event.data[field] === id).map(({ data }) => data);
  for (const { uid, lease } of cases) {
    const hooked = projects.find(({ name }) => name === lease.project).hasWebhook;
    const ends = sent('sandbox.terminated', 'sandbox_uid', uid);
    if (ends.length > 0 !== hooked || ends.some(({ end_reason }) => end_reason !== lease.end_reason))
      yield `${uid} was not announced as it ended`;
    for (const job of hooked ? lease.jobs : []) {
      const outcomes = sent('job.finished', 'job_id', job.job_id).map(outcomeOf);
      if (outcomes.length === 0 || outcomes.some((outcome) => outcome !== outcomeOf(job)))
        yield `${job.job_id} (${outcomeOf(job)}) was not announced as it ended`;
    }
  }
}

function* secretsExposed({ files, secrets, leases }) {
  const unseen = new Set([
    /histories/,
    /replies/,
    /gateway-\d\.log/,
    /worker-\d\.log/,
    /database\.sql|\/(?!temporal)\w+\.(db|sqlite)/,
  ]);
  const jobIds = leases.flatMap(({ jobs }) => jobs.map(({ job_id }) => job_id));
  for (const file of files) {
    const bytes = readFileSync(file);
    for (const [n, secret] of secrets.entries())
      if (bytes.includes(secret)) yield `${file} has secret ${n} at byte ${bytes.indexOf(secret)}`;
    for (const place of unseen) if (place.test(file) && jobIds.some((id) => bytes.includes(id))) unseen.delete(place);
  }
  // Finding nothing in the wrong files would prove nothing.
  if (jobIds.length > 0) for (const place of unseen) yield `No file like ${place} shows the run`;
}

const RULES = {
  leaked,
  rented_twice: rentedTwice,
  terminated_while_held: terminatedWhileHeld,
  run_twice: runTwice,
  wrong_outcomes: wrongOutcomes,
  wrong_endings: wrongEndings,
  broken_extensions: brokenExtensions,
  past_a_limit: pastALimit,
  lost_results: lostResults,
  lost_saved_files: lostSavedFiles,
  ...TASK_RULES,
  wrong_webhooks: wrongWebhooks,
  secrets_exposed: secretsExposed,
  stuck_or_crashed: ({ failures }) => failures,
};

/** Each rule's violations. */
export function check(evidence): Record<string, string[]> {
  const joined = { ...evidence, ...join(evidence) };
  return Object.fromEntries(Object.entries(RULES).map(([name, rule]) => [name, [...rule(joined)]]));
}
