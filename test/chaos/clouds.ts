import { EventEmitter } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { rebootHost } from '../../providers/local/host';
import { FakeAws } from '../fakes/aws';
import { FakeDigitalOcean } from '../fakes/digitalocean';
import { FakeLambda } from '../fakes/lambda_labs';
import { freePort } from '../support/ports';
import type { Dice } from './dice';
import { Link } from './link';
import { readFiles, WORK } from './written-files';

/** Where jobs note their starts and ends. A fake cloud keeps a deleted machine's disk. */
export const JOURNAL = '/var/lib/journal';

const CALL_FAULTS = { drop: 3, '500-after': 2, reset: 2, 500: 2, 429: 1, echo: 1 };
const FAULT_RATES = { create: 0.12, delete: 0.12, part: 0.04, read: 0.02, offers: 0.01, other: 0.01 };
const MACHINE_FAULTS = { none: 22, cut: 16, outage: 4, stall: 4, reboot: 2, death: 2 };
/** About as many as a lease's link carries. Timed by traffic, a fault falls in the middle of something. */
const PACKETS = 200;
const FAULTS_IN_SAVES = { cut: 9, outage: 2, stall: 1, reboot: 1, death: 3 };
const FAULTS_IN_COLLECTIONS = { none: 3, cut: 4, death: 1 };
/** Only a save makes a machine send packets of this size. */
const SAVE_PACKET_BYTES = 16_000;
/** A fault falls on one of a machine's first 2 ** 9 such packets. Early ones are likelier, as some machines send few. */
const SAVE_PACKET_DOUBLINGS = { least: 3, most: 9 };
/** A machine that sent such a packet within this time is taken to be making saves. */
const SAVING_MS = 8000;

/** Fake clouds that misbehave, and their books. Emits `saving` for each packet of a save. */
export class Clouds extends EventEmitter {
  readonly all = [new FakeLambda(), new FakeDigitalOcean(), new FakeAws()];
  /** Every machine and part that a cloud ever held. */
  readonly books = [];
  /** How many calls met each fault. */
  readonly faults: Record<string, number> = {};
  calm = true;
  private readonly entries = new Map();

  async start(dice: Dice) {
    const [sshPort, sshdPort] = [await freePort(), await freePort()];
    for (const cloud of this.all) {
      await cloud.start();
      Object.assign(cloud, { sshPort, pageSize: 200 });
      this.keepBooks(cloud, sshdPort, dice.for(`machines of ${cloud.provider}`));
      this.disturbCalls(cloud, dice.for(`calls to ${cloud.provider}`));
    }
  }

  env() {
    return Object.assign({}, ...this.all.map((cloud) => cloud.env()));
  }

  holdings() {
    return this.all.flatMap((cloud) => cloud.holdings());
  }

  /** The lines that jobs wrote, on all machines. */
  journal() {
    return this.all
      .flatMap((cloud) => cloud.machines)
      .map(({ dir }) => join(dir, 'disk/lib/journal'))
      .flatMap((file) => (existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean) : []));
  }

  /** What a writer left on the disk of a lease's machine. */
  readWork(uid: string) {
    const machines = this.all.flatMap((cloud) => cloud.machines);
    const own = machines.filter(({ name }) => name.includes(uid.slice('sbx_'.length)));
    return Object.assign({}, ...own.map(({ dir }) => readFiles(join(dir, 'disk/workspace', WORK))));
  }

  /** May strike one of the machines that are making saves. */
  strikeDuringCollection(dice: Dice) {
    const saving = this.all.flatMap((cloud) =>
      cloud.machines
        .filter(({ state, savingAt }) => state === 'running' && savingAt > Date.now() - SAVING_MS)
        .map((machine) => ({ cloud, machine })),
    );
    if (saving.length === 0) return;
    const { cloud, machine } = dice.pick(saving);
    this.strike(cloud, machine, dice, { kind: dice.weighted(FAULTS_IN_COLLECTIONS), during: 'collection' });
  }

  killMachine(uid: string, dice: Dice) {
    for (const cloud of this.all) {
      const machine = cloud.live().find(({ name }) => name.includes(uid.slice('sbx_'.length)));
      if (machine) this.strike(cloud, machine, dice, { kind: 'death' });
    }
  }

  /** Takes a lease's spot machine back, after a notice of that long. It may be shorter than the cloud promises. */
  async preempt(uid: string, noticeMs: number) {
    for (const cloud of this.all) {
      const machine = cloud.live().find(({ name }) => name.includes(uid.slice('sbx_'.length)));
      if (!machine || this.calm) continue;
      machine.hasNotice = noticeMs > 0;
      this.count(machine.hasNotice ? 'preemption_with_notice' : 'preemption');
      await sleep(noticeMs);
      if (machine.state === 'deleted') continue;
      this.entries.get(machine).faults.push({ kind: 'death', during: null, at: Date.now(), until: Date.now() });
      await cloud.preempt(machine);
    }
  }

  async stop() {
    this.calm = true;
    await Promise.all(this.all.map((cloud) => cloud.stop()));
  }

  private keepBooks(cloud, sshdPort: number, dice: Dice) {
    const open = (thing, kind: string) => {
      const { name, account } = thing;
      const entry = { kind, provider: cloud.provider, account, name, madeAt: Date.now(), goneAt: null, faults: [] };
      this.books.push(entry);
      this.entries.set(thing, entry);
      return thing;
    };
    const close = (thing) => {
      this.entries.get(thing).goneAt ??= Date.now();
      return thing;
    };
    const [add, remove] = [cloud.add.bind(cloud), cloud.remove.bind(cloud)];
    cloud.add = (fields) => {
      const own = dice.for(String(cloud.machines.length));
      cloud.lagMs = own.chance(0.25) ? own.between(200, 2500) : 0;
      if (cloud.lagMs) this.count('lag');
      const machine = open(add({ ...fields, boot: fields.boot && { ...fields.boot, port: sshdPort } }), 'machine');
      machine.link = new Link(machine.host, machine.port, sshdPort, this.fateOf(cloud, machine, own));
      return machine;
    };
    cloud.remove = (machine) => {
      if (machine.state === 'deleted') return machine.removed;
      close(machine).link.close();
      machine.removed = remove(machine);
      return machine.removed;
    };
    const { push, splice } = Array.prototype;
    cloud.parts.push = (part) => push.call(cloud.parts, open(part, part.kind));
    cloud.parts.splice = (at: number, count: number) => splice.call(cloud.parts, at, count).map(close);
  }

  private disturbCalls(cloud, dice: Dice) {
    cloud.beforeCall = ({ op, path, body }) => {
      cloud.calls.length = 0;
      const deleted = op === 'delete' && cloud.machines.find(({ id }) => `${path} ${body}`.includes(id));
      if (deleted) this.entries.get(deleted).deletionAskedAt ??= Date.now();
      if (op !== 'create') return;
      // The cheapest offer of all is often sold out, so that searches go on to another cloud.
      const soldOut = !this.calm && dice.chance(body.includes('s-2vcpu') ? 0.7 : 0.05);
      cloud.refuseCreates = soldOut ? 'no_capacity' : null;
      if (soldOut) this.count('sold_out');
    };
    cloud.takeFault = (op: string) =>
      !this.calm && dice.chance(FAULT_RATES[op]) ? this.count(dice.weighted(CALL_FAULTS)) : undefined;
  }

  /** Draws a machine's faults, and gives the listener for its link's packets that sets them off. */
  private fateOf(cloud, machine, dice: Dice) {
    const fates = [1, 2].map(() => ({ kind: dice.weighted(MACHINE_FAULTS), at: dice.between(1, PACKETS) }));
    const { least, most } = SAVE_PACKET_DOUBLINGS;
    const fatesInSaves = [1, 2, 3].map(() => ({
      kind: dice.weighted(FAULTS_IN_SAVES),
      at: Math.round(2 ** (least + dice.fraction() * (most - least))),
    }));
    let packets = 0;
    let savePackets = 0;
    return (bytesFromMachine: number) => {
      packets++;
      for (const { kind, at } of fates) if (at === packets) this.strike(cloud, machine, dice, { kind });
      if (bytesFromMachine < SAVE_PACKET_BYTES) return;
      savePackets++;
      machine.savingAt = Date.now();
      this.emit('saving');
      for (const { kind, at } of fatesInSaves)
        if (at === savePackets) this.strike(cloud, machine, dice, { kind, during: 'save' });
    };
  }

  private strike(cloud, machine, dice: Dice, { kind, during = null }) {
    if (kind === 'none' || this.calm || machine.state !== 'running') return;
    const ms = kind === 'outage' || kind === 'stall' ? dice.between(500, 12_000) : 0;
    const fault = { kind, during, at: Date.now(), until: Date.now() + ms };
    this.entries.get(machine).faults.push(fault);
    if (kind === 'stall') machine.link.stall(ms);
    else if (kind === 'death') void cloud.remove(machine);
    else if (kind !== 'reboot') machine.link.cut(ms);
    else {
      // A deletion waits for `booted`, so it cannot be undone by the reboot.
      machine.booted = machine.booted.then(async () => {
        await rebootHost(machine.dir);
        fault.until = Date.now();
      });
    }
  }

  private count(fault: string) {
    this.faults[fault] = (this.faults[fault] ?? 0) + 1;
    return fault;
  }
}
