import { setTimeout as sleep } from 'node:timers/promises';
import { type Caller, persist } from './caller';
import type { Dice } from './dice';
import { JOB_KINDS, jobOf, KEPT, SAVE_EVERY_SECONDS, writerJob } from './jobs';
import { TIGHT_SECONDS } from './projects';
import { downloadFiles, FILES_FOR_OBJECTS, WORK } from './written-files';

const SHORT_SECONDS = 20;
const LOOK_AT_SAVES_MS = 1500;
const ENDINGS = {
  release: { time_limit: 900 },
  early: { time_limit: 900 },
  expire: { time_limit: SHORT_SECONDS },
  idle: { time_limit: 900, idle_timeout_seconds: 5 },
  auto_extend: { time_limit: SHORT_SECONDS, auto_extend: true },
};

const isLive = ({ status }) => status === 'provisioning' || status === 'running';

/** One agent's use of one machine. `told` is all that it asked and was answered. */
export class Rental {
  readonly told;
  private readonly caller: Caller;

  constructor(
    private readonly run,
    private readonly project,
    private readonly dice: Dice,
    { name, ending, search, writes },
  ) {
    this.caller = project.caller;
    this.told = { name, project: project.name, ending, search, uids: [], grants: [], jobs: [], liveAt: 0 };
    Object.assign(this.told, { writes, savesSeen: [], brokenDownloads: 0, objectsDeleted: 0 });
  }

  /** False if the project's limit refuses. */
  async request() {
    const { told, dice, project } = this;
    const { provider, offer } = dice.pick([...project.clouds, ...project.clouds.slice(0, 2), project.clouds[0]]);
    const input = {
      ...ENDINGS[told.ending],
      ...(project.limit && told.ending === 'release' && { time_limit: TIGHT_SECONDS * 0.3 }),
      ...(told.search === 'cheapest' ? { select: 'cheapest' } : { provider, instance_type: offer.instance_type }),
      ...(told.search && { wait_for_capacity_seconds: 60 }),
      ...((told.ending === 'idle' || dice.chance(0.15)) && { retain: [KEPT] }),
      ...(told.writes && { retain: [KEPT, WORK], save_every_seconds: SAVE_EVERY_SECONDS }),
      public_key: this.run.publicKey,
      experiment_id: told.name,
      // So that only the key stands between a repeat and a second machine.
      additional: true,
      idempotency_key: told.name,
    };
    Object.assign(told, { timeLimit: input.time_limit, retains: !!input.retain });
    const replies = await this.repeating('sandbox.request', input, ['spend_limit', 'unknown_offer']);
    const admitted = replies.filter(({ error }) => !error);
    told.uids = admitted.map(({ sandbox_uid }) => sandbox_uid);
    if (admitted.length === 0) told.refused = replies[0].error.code;
    else told.grants.push({ at: Date.now(), seconds: input.time_limit, expires_at: admitted[0].expires_at });
    return !told.refused;
  }

  /** Runs up to `jobs` jobs, and sees the machine to its end. */
  async use(jobs: number) {
    const { told, dice } = this;
    if (told.ending === 'early') await sleep(dice.between(0, 1500));
    else if (isLive(await this.await(({ status }) => status !== 'provisioning'))) await this.work(jobs);
    if (told.ending !== 'expire' && told.ending !== 'idle') await this.release();
    await this.await(({ status }) => status === 'terminated');
    told.terminatedAt = Date.now();
  }

  private get target() {
    return { sandbox_uid: this.told.uids[0] };
  }

  private async work(jobs: number) {
    const { told, dice } = this;
    told.ran = true;
    const kinds = Array.from({ length: jobs }, () => dice.weighted(JOB_KINDS));
    const leavesOne = jobs > 0 && (told.ending === 'expire' || (told.ending === 'release' && dice.chance(0.3)));
    if (leavesOne) kinds[0] = 'long';
    if (told.ending === 'auto_extend' && jobs > 0) kinds[0] = 'outlasting';
    const extensions = told.ending === 'expire' || this.project.limit ? 2 : dice.pick([0, 0, 1]);
    await Promise.all([
      ...kinds.map((kind, n) => this.job(`${told.name}-${n}`, kind)),
      told.writes && this.job(`${told.name}-writer`, 'writer'),
      ...Array.from({ length: extensions }, (_, n) => this.extend(`${told.name}-more-${n}`)),
    ]);
  }

  private async extend(key: string) {
    const dice = this.dice.for(key);
    const seconds = this.told.ending === 'release' ? dice.between(20, 90) : dice.between(1, 4);
    await sleep(dice.between(0, 3000));
    const input = { ...this.target, seconds, idempotency_key: key };
    const replies = await this.repeating('sandbox.extend', input, ['not_running', 'spend_limit'], dice);
    const confirmed = replies.find(({ error }) => !error);
    if (confirmed) this.told.grants.push({ at: Date.now(), seconds, expires_at: confirmed.expires_at });
    else if (replies[0].error.code === 'spend_limit') this.told.refusedMore = true;
  }

  private async job(name: string, kind: string) {
    const dice = this.dice.for(name);
    const { code, input } = this.draftJob(name, kind, dice);
    await sleep(dice.between(0, 2000));
    const job = { name, kind, code, sentAt: Date.now() };
    this.told.jobs.push(job);
    const call = { ...this.target, ...input, idempotency_key: name };
    const replies = await this.repeating('sandbox.run', call, ['not_running'], dice);
    const [{ job_id, tries }] = replies;
    Object.assign(job, { ids: replies.flatMap((reply) => reply.job_id ?? []), tries, answeredAt: Date.now() });
    if (job_id && kind === 'cancel') {
      await sleep(dice.between(0, 1500));
      await this.caller.call('sandbox.job', { job_id, cancel: true });
    }
    if (job_id && kind === 'writer') await this.followSaves(job_id);
    if (job_id && kind !== 'long') job.first = await this.awaitJob(job_id);
    if (job.first?.reason === 'exit' && kind === 'quick') await this.plantDoubleRun(call);
    this.run.step();
  }

  private draftJob(name: string, kind: string, dice: Dice) {
    if (kind === 'writer') return writerJob(name, dice, { isEndless: this.told.ending === 'expire' });
    return kind === 'outlasting' ? jobOf(name, 'long', dice, SHORT_SECONDS) : jobOf(name, kind, dice);
  }

  /** Downloads each save that shows while the writer runs. Meanwhile it makes garbage, once. */
  private async followSaves(job_id: string) {
    let makingGarbage: Promise<unknown>;
    const look = async () => {
      const job = await this.caller.call('sandbox.job', { job_id });
      const { retained_artifact_id } = await this.caller.call('sandbox.get', this.target);
      await Promise.all([this.noteSave('outputs', job.artifact_id), this.noteSave('retain', retained_artifact_id)]);
      const hasWrittenBoth = this.told.savesSeen.some(({ files }) => FILES_FOR_OBJECTS[0] in files);
      if (hasWrittenBoth) {
        makingGarbage ??= Promise.all(FILES_FOR_OBJECTS.map((path) => this.storeAndDelete(path))).catch((error) =>
          this.run.failures.push(error.message),
        );
      }
      return job.status !== 'running';
    };
    await persist(`the end of ${job_id}`, look, LOOK_AT_SAVES_MS);
    await makingGarbage;
  }

  private async noteSave(target: string, artifact_id?: string) {
    if (!artifact_id) return;
    const { told } = this;
    const { status, saved_at, download_url } = await this.caller.call('artifact.get', { artifact_id });
    const isKnown = told.savesSeen.some((save) => save.target === target && save.saved_at === saved_at);
    if (status !== 'uploading' || !download_url || isKnown) return;
    try {
      told.savesSeen.push({ target, saved_at, files: await downloadFiles(download_url) });
    } catch {
      // Its gateway may have been killed, or a newer save may have replaced it for longer than a reader's grace.
      told.brokenDownloads++;
    }
  }

  /** The deletion frees the object's packs, and must leave those that an artifact shares. */
  private async storeAndDelete(path: string) {
    const input = { ...this.target, path, kind: 'other' };
    const { object, job } = await this.caller.call('storage.submit', input, ['not_running', 'not_found']);
    if (!job) return;
    const { state } = await this.awaitJob(job.job_id);
    await this.caller.call('storage.object', { object_id: object.id, action: 'delete' });
    if (state === 'succeeded') this.told.objectsDeleted++;
  }

  /** A careless caller, who repeats a call under a new key. */
  private async plantDoubleRun(call) {
    const { planted } = this.run;
    if (!planted || planted.double) return;
    planted.double = call.name;
    const again = { ...call, name: 'again', idempotency_key: `${call.name}-again` };
    const { job_id } = await this.caller.call('sandbox.run', again, ['not_running']);
    if (job_id) await this.awaitJob(job_id);
    if (this.run.clouds.journal().filter((line) => line.startsWith(`start ${call.name} `)).length < 2)
      planted.double = null;
  }

  private awaitJob(job_id: string) {
    return persist(`the end of ${job_id}`, async () => {
      const job = await this.caller.call('sandbox.job', { job_id, wait_seconds: 30, stream: 'stdout' });
      const { state, status, exit_code, reason, output } = job;
      return status !== 'running' && { state, status, exit_code, reason, stdout: output.text };
    });
  }

  private async release() {
    await persist(`the release of ${this.target.sandbox_uid}`, async () => {
      const sentAt = Date.now();
      const first = await this.caller.call('sandbox.release', this.target, ['not_running']);
      if (first.status === 'confirmation_required') this.told.liveAt = sentAt;
      this.told.releasedAt ??= Date.now();
      const input = { ...this.target, confirm_retained: true };
      const { status } = await this.caller.call('sandbox.release', input, ['not_running']);
      return status === 'cleanup_pending' || status === 'terminated';
    });
  }

  private await(isThere) {
    const look = async () => {
      const sentAt = Date.now();
      const facts = await this.caller.call('sandbox.get', { ...this.target, wait_seconds: 30 });
      if (isLive(facts)) this.told.liveAt = sentAt;
      return isThere(facts) && facts;
    };
    return persist(`waiting for ${this.target.sandbox_uid}`, look, 2000);
  }

  /** Now and then a call is sent twice at once, as by a client that timed out. */
  private async repeating(tool: string, input, expected: string[], dice = this.dice) {
    const copies = dice.chance(0.1) ? [1, 2] : [1];
    const replies = await Promise.all(copies.map(() => this.caller.call(tool, input, expected)));
    return replies.sort((a, b) => Number(!!a.error) - Number(!!b.error));
  }
}
