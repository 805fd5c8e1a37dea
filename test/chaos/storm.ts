import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Clouds } from './clouds';
import { Collections } from './collections';
import { Dice } from './dice';
import { createProject, Receiver } from './projects';
import { Rental } from './rental';
import { Service, SWEEP_SECONDS } from './service';
import { TASK_KINDS, TaskUser } from './task-user';

/** Dealt in turn, so that a short run meets them all. */
const ENDINGS = ['expire', 'idle', 'auto_extend', 'release', 'release', 'release', 'release', 'early'].concat(
  Array(7).fill('release'),
);
const SEARCHES = [null, 'cheapest', null, 'wait', null, null, null];
const VICTIMS = ['gateway', 'temporal', 'worker', 'database', 'worker', 'gateway', 'worker', 'gateway'];
/** What the kills of workers aim at, in turn. */
const AIMS = ['save', 'collection', null];
/** A kill waits this long for what it aims at, and then falls wherever it does. */
const AIM_MS = { save: 6000, collection: (SWEEP_SECONDS + 2) * 1000 };
/** One lease in so many has a writer. They fall to two projects, so that their files are shared. */
const WRITER_EVERY = 6;
/** Of each so many leases, a few in a row try a new tight project, so that they compete. */
const TIGHT = { every: 60, from: 3, to: 8 };

function publicKey() {
  const point = generateKeyPairSync('ed25519').publicKey.export({ format: 'der', type: 'spki' }).subarray(-32);
  return `ssh-ed25519 ${Buffer.concat([Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20'), point]).toString('base64')}`;
}

/** The agents at work, and the kills among them. */
export class Storm {
  readonly clouds = new Clouds();
  readonly receiver = new Receiver();
  readonly service: Service;
  readonly collections: Collections;
  readonly repliesFile: string;
  readonly publicKey = publicKey();
  readonly projects = [];
  readonly rentals = [];
  readonly tasks = [];
  /** Tasks have a project of their own, since no agent is told of their machines one by one. */
  taskProject;
  /** What agents gave up on. */
  readonly failures: string[] = [];
  readonly planted;
  private readonly dice: Dice;
  private readonly left: { leases: number; jobs: number };
  private begun = 0;
  private steps = 0;
  private working = true;

  constructor(
    readonly dir: string,
    readonly options,
  ) {
    this.service = new Service(dir);
    this.collections = new Collections(this.service);
    this.repliesFile = join(dir, 'replies.log');
    this.dice = new Dice(options.seed);
    this.left = { leases: options.leases, jobs: options.jobs };
    this.planted = options.plant ? { leak: null, double: null } : undefined;
  }

  async start() {
    await this.clouds.start(this.dice);
    await this.receiver.start(this.dice.for('receiver'), join(this.dir, 'webhooks.log'));
    await this.service.start(this.options.backend, this.clouds.env());
    const webhook = this.receiver.url;
    const wanted = [{ webhook }, {}, {}, {}];
    for (let n = 0; n < this.options.leases; n += TIGHT.every) wanted.push({ tight: true });
    this.projects.push(...(await Promise.all(wanted.map((kind, n) => createProject(this, `project${n}`, kind)))));
    this.taskProject = await createProject(this, 'tasks', {});
  }

  async blow() {
    this.clouds.calm = false;
    const dice = this.dice.for('collections');
    this.collections.on('collecting', () => this.clouds.strikeDuringCollection(dice)).start();
    const agents = Array.from({ length: this.options.agents }, (_, n) =>
      // Not all at once, or they would all be at the same step whenever something is killed.
      sleep(n * 250)
        .then(() => this.agent())
        .catch((error) => this.failures.push(error.message)),
    );
    const taskUsers = Array.from({ length: this.options.tasks }, (_, n) =>
      this.useTask(n).catch((error) => this.failures.push(error.message)),
    );
    const work = Promise.all([...agents, ...taskUsers]).then(() => {
      this.working = false;
    });
    await Promise.all([work, this.killer()]);
    this.clouds.calm = this.receiver.calm = true;
  }

  step() {
    this.steps++;
  }

  get progress() {
    return Math.min(1, this.steps / (2 * this.options.leases + this.options.jobs));
  }

  async stop() {
    this.receiver.stop();
    await this.collections.stop();
    await this.service.stop();
    await this.clouds.stop();
  }

  /** Kills are paced by the work done, so that they fall among it however fast the computer is. */
  private get killsDue() {
    return Math.min(this.options.kills, (this.progress / 0.85) * this.options.kills + 0.5) - this.service.kills.length;
  }

  private async killer() {
    const dice = this.dice.for('kills');
    for (let n = 0; n < this.options.kills; n++) {
      while (this.working && this.killsDue < 1) await sleep(50);
      if (this.failures.length > 0) return;
      await sleep(dice.between(0, 600));
      const victim = n < 4 ? VICTIMS[n] : dice.pick(VICTIMS);
      if (victim === 'worker') await this.killWorker(dice);
      else await this.service.kill(victim, dice);
    }
  }

  private async killWorker(dice: Dice) {
    const { service, clouds, collections } = this;
    const aim = AIMS[service.kills.filter(({ part }) => part === 'worker').length % AIMS.length];
    const comes = (source, event: string) =>
      once(source, event, { signal: AbortSignal.timeout(AIM_MS[aim]) }).then(
        () => true,
        () => false,
      );
    if (aim === 'save' && (await comes(clouds, 'saving'))) await service.killWorkers(async () => aim);
    else if (aim === 'collection' && (await comes(collections, 'collecting')))
      await service.killWorkers(async () => ((await collections.isUnfinished()) ? aim : null));
    else await service.kill('worker', dice);
  }

  private async agent() {
    const { left } = this;
    while ((left.leases > 0 || left.jobs > 0) && this.failures.length === 0) {
      if (this.killsDue > 4) {
        await sleep(200);
        continue;
      }
      const n = this.begun++;
      if (n > 2 * this.options.leases + 50) throw new Error('Too many leases ended before their jobs could run');
      const ending = left.leases > 0 ? ENDINGS[n % ENDINGS.length] : 'release';
      // A little more than an even share, since some leases will run none.
      const share = Math.min(left.jobs, Math.ceil((1.15 * left.jobs) / Math.max(1, left.leases)));
      const jobs = ending === 'early' ? 0 : share;
      left.leases--;
      left.jobs -= jobs;
      const rental = await this.rent(n, ending);
      if (rental) {
        this.step();
        await rental.use(jobs);
        this.step();
      } else left.leases++;
      const accepted = rental?.told.jobs.filter(({ ids, kind }) => ids.length > 0 && kind !== 'writer') ?? [];
      left.jobs += jobs - accepted.length;
    }
  }

  /** Tasks are spread over the run, as the kills are. */
  private async useTask(n: number) {
    while (this.progress < (0.8 * n) / this.options.tasks && this.failures.length === 0) await sleep(200);
    const name = `task${n}`;
    const user = new TaskUser(this, this.taskProject, this.dice.for(name), {
      name,
      kind: TASK_KINDS[n % TASK_KINDS.length],
    });
    this.tasks.push(user.told);
    await user.use();
  }

  private async rent(n: number, ending: string) {
    const place = n % TIGHT.every;
    const tight = this.projects.filter(({ limit }) => limit)[Math.floor(n / TIGHT.every)];
    const isTight = tight && place >= TIGHT.from && place < TIGHT.to && ending === 'release';
    for (const project of [...(isTight ? [tight] : []), this.projects[n % 4]]) {
      const name = `${project.limit ? 'tight' : 'lease'}${n}`;
      const search = project.limit ? null : SEARCHES[n % SEARCHES.length];
      // A lease that only makes up for lost jobs comes last, and a writer on it would hold up the whole run.
      const writes = n % WRITER_EVERY === 0 && n < this.options.leases && ending !== 'early' && !project.limit;
      const rental = new Rental(this, project, this.dice.for(name), { name, ending, search, writes });
      this.rentals.push(rental.told);
      if (await rental.request()) return rental;
    }
    return undefined;
  }
}
