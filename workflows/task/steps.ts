import type { ErrorBody } from '../../contract/errors';
import type { Timings } from '../../contract/settings';
import type { TaskReason } from '../../contract/task';
import type { MachineView } from '../../contract/task-view';
import type { GiveBack } from '../messages';

/** One thing that a task does. Each is safe to repeat, and does nothing if it is no longer called for. */
export type Step =
  | { do: 'rent'; number: number; trials: number; machinesWanted: number; waitUntil: number; onDemand?: boolean }
  | { do: 'prepare'; uid: string; what: string }
  | { do: 'start'; trial: number; uid: string }
  | { do: 'cancel'; trial: number }
  | { do: 'settle'; trial: number; state: string }
  | { do: 'give_back'; uid: string; why: GiveBack; deleteBy?: number }
  | { do: 'stop'; reason: TaskReason; detail: string | null }
  | { do: 'finish' };

export interface Decision {
  steps: Step[];
  /** When to decide again even if there is no news. */
  wakeAt?: number;
}

/** The last rental that was refused, and how many machines the task had open then. */
export interface RentRefusal extends ErrorBody {
  at: number;
  openMachines: number;
}

/** What a decision rests on besides the task's view. */
export interface Circumstances {
  now: number;
  timings: Pick<Timings, 'pollMs' | 'hurryMs'>;
  rentRefusal?: RentRefusal;
}

export const isLiveMachine = ({ stage }: MachineView): boolean => stage !== 'saving' && stage !== 'deleting';

const GIVE_BACK_WORDS: Record<GiveBack, string> = {
  unneeded: 'it has nothing left to run',
  silent: 'it does not answer',
  stopped: 'its cloud has stopped it',
  budget_low: 'the budget is nearly spent',
  unfit: 'it cannot run the image',
  budget_spent: 'the budget is spent',
};

/** The step's label in Temporal UI. Two steps with the same label are the same step. */
export function describeStep(step: Step): string {
  switch (step.do) {
    case 'rent':
      return `Rent machine ${step.number}${step.onDemand ? ' on demand' : ''}`;
    case 'prepare':
      return `Prepare ${step.uid}: ${step.what}`;
    case 'start':
      return `Start trial ${step.trial} on ${step.uid}`;
    case 'cancel':
      return `Cancel trial ${step.trial}`;
    case 'settle':
      return `Settle trial ${step.trial}, whose attempt ended as ${step.state}`;
    case 'give_back':
      return `Give ${step.uid} back: ${GIVE_BACK_WORDS[step.why]}`;
    case 'stop':
      return `Stop the task: ${step.reason}`;
    case 'finish':
      return 'Finish the task';
  }
}
