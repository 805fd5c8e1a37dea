import type { Endpoint, MachineRef } from '../../contract/machine';
import { type Inspection, type Provider, ProviderError } from '../provider';

export type MachineState = 'starting' | 'running' | 'stopped' | 'failed' | 'no_capacity' | 'deleting' | 'deleted';

/** A machine as the cloud shows it, ours or not. */
export interface Machine {
  id: string;
  name: string;
  region: string | null;
  state: MachineState;
  /** The cloud's own word for `state`. */
  status: string;
  /** Null until it has an address. */
  ssh: Endpoint | null;
  /** True if the cloud says that it stopped this spot machine to take it back. */
  preempted?: boolean;
  /** True if a state of `stopped` would not mean that it was switched off, as when it reboots or its host is silent. */
  mayResume?: boolean;
  /** Set where a key is all that marks a machine as ours. */
  publicKey?: string;
  remove(): Promise<void>;
}

/** A key, script or disk. Ours have the name of their machine. */
export interface Part {
  name: string;
  publicKey?: string;
  remove(): Promise<void>;
}

/** What an account holds. Every read is complete and begins after it was asked for, or it throws. */
export interface Inventory {
  listMachines(): Promise<Machine[]>;
  /** True if `listMachines` reads pages, between which a deletion can shift another machine out of sight. */
  isPaged?: boolean;
  /** Null if the cloud says that there is no such machine. */
  findMachine?(id: string): Promise<Machine | null>;
  /** Given a `ref`, it may leave out the parts of other machines. */
  listParts?(ref?: MachineRef): Promise<Part[]>;
  /** Recognises a machine whose id we do not have. By default, its name does. */
  matches?(ref: MachineRef, machine: Machine): boolean;
  /** Asked when the list gives a running machine no address. */
  findAddress?(id: string): Promise<Endpoint | null>;
  /** Asked when a running machine has no address. Gives the reason if it is not going to get one. */
  explainMissingAddress?(id: string): string | undefined;
}

/**
 * Makes the function that turns a cloud's statuses into our states, whatever their case and punctuation. A status that
 * is not listed counts as `stopped`: the machine exists, and must still be deleted.
 */
export function statusTranslator(statuses: Partial<Record<MachineState, string[]>>): (status: string) => MachineState {
  const normalise = (status: string) => status.toLowerCase().replace(/[\s_-]/g, '');
  const states = new Map<string, MachineState>();
  for (const [state, words] of Object.entries(statuses)) {
    for (const word of words) states.set(normalise(word), state as MachineState);
  }
  return (status) => states.get(normalise(status)) ?? 'stopped';
}

/** Finding, deleting and listing, for a cloud that has no better handle on our machines than its lists. */
export function fromInventory(inventory: Inventory): Pick<Provider, 'inspect' | 'destroy' | 'list'> {
  return {
    inspect: (ref) => inspect(inventory, ref),
    destroy: (ref) => destroy(inventory, ref),
    list: (prefix) => list(inventory, prefix),
  };
}

const exists = (machine: Machine) => machine.state !== 'deleted';

async function inspect(inventory: Inventory, ref: MachineRef): Promise<Inspection> {
  const machines = await findMachines(inventory, ref);
  const existing = machines.find(exists);
  if (existing) return describeMachine(inventory, existing);

  const parts = await findParts(inventory, ref);
  if (parts.length > 0) return { state: 'remnants' };
  const [deleted] = machines;
  return deleted ? { state: 'gone', id: deleted.id } : { state: 'gone' };
}

/** The parts are left for a call after the machine has gone, since a cloud may refuse to delete one that is in use. */
async function destroy(inventory: Inventory, ref: MachineRef): Promise<void> {
  const existing = (await findMachines(inventory, ref)).filter(exists);
  if (existing.length > 0) {
    await removeAll(existing.filter(({ state }) => state !== 'deleting'));
  } else {
    await removeAll(await findParts(inventory, ref));
  }
}

async function list(inventory: Inventory, prefix: string): Promise<MachineRef[]> {
  const machines = (await inventory.listMachines()).filter(exists);
  const parts = (await inventory.listParts?.()) ?? [];
  const holdings = [...machines, ...parts];
  const names = new Set(holdings.map(({ name }) => name).filter((name) => name.startsWith(prefix)));

  return [...names].map((name) => {
    const [machine, ...namesakes] = machines.filter((each) => each.name === name);
    // Where several machines share a name, the ref has no id, so that deleting it deletes them all.
    const isOnlyMachine = machine !== undefined && namesakes.every(({ id }) => id === machine.id);
    const keyHolder = holdings.find((each) => each.name === name && each.publicKey);
    return {
      name,
      region: machine?.region ?? null,
      publicKey: keyHolder?.publicKey ?? '',
      id: isOnlyMachine ? machine.id : null,
    };
  });
}

/** The machines that a ref stands for, deleted ones included. A ref with no id can stand for several. */
async function findMachines(inventory: Inventory, ref: MachineRef): Promise<Machine[]> {
  const listed = await findInList(inventory, ref);
  if (listed.length > 0) return listed;

  // Lists lag and pages shift, so a machine that is missing gets a second look before it counts as absent.
  if (ref.id !== null && inventory.findMachine) {
    const machine = await inventory.findMachine(ref.id);
    return machine ? [machine] : [];
  }
  return inventory.isPaged ? findInList(inventory, ref) : [];
}

async function findInList(inventory: Inventory, ref: MachineRef): Promise<Machine[]> {
  const machines = await inventory.listMachines();
  if (ref.id !== null) return machines.filter(({ id }) => id === ref.id);
  return machines.filter((machine) => inventory.matches?.(ref, machine) ?? machine.name === ref.name);
}

async function findParts(inventory: Inventory, ref: MachineRef): Promise<Part[]> {
  const parts = (await inventory.listParts?.(ref)) ?? [];
  return parts.filter((part) => part.name === ref.name);
}

async function describeMachine(inventory: Inventory, machine: Machine): Promise<Inspection> {
  const { id, state, status } = machine;
  if (state === 'stopped' && machine.preempted) return { state, id, preempted: true };
  if (state === 'stopped' && machine.mayResume) return { state, id, mayResume: true };
  if (state === 'starting' || state === 'stopped') return { state, id };
  if (state === 'running') {
    const ssh = machine.ssh ?? (await inventory.findAddress?.(id));
    if (ssh) return { state: 'up', id, ssh };
    return { state: 'starting', id, stuck: inventory.explainMissingAddress?.(id) };
  }
  return { state: 'ended', id, noCapacity: state === 'no_capacity', detail: `The cloud shows it as ${status}.` };
}

/** Tries every deletion before it reports the first failure, so that one refusal does not keep the rest billing. */
async function removeAll(holdings: (Machine | Part)[]): Promise<void> {
  const outcomes = await Promise.allSettled(holdings.map((each) => each.remove()));
  const failure = outcomes.find((outcome) => outcome.status === 'rejected');
  if (!failure) return;
  // A delete that the cloud calls invalid has come while the machine is busy or booting, and will work later.
  const cameTooEarly = failure.reason instanceof ProviderError && failure.reason.kind === 'invalid';
  throw cameTooEarly ? new ProviderError('retry_later', failure.reason.message) : failure.reason;
}
