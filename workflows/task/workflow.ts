import {
  CancellationScope,
  condition,
  continueAsNew,
  log,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { TrialCounts } from '../../contract/task';
import type { TaskView } from '../../contract/task-view';
import { cancelSignal, newsSignal, type TaskInput } from '../messages';
import { describeError, ONE_TRY, remoteActivities, storeActivities } from '../steps';
import { decide } from './decide';
import { describeStep, type RentRefusal, type Step } from './steps';

/**
 * Sees a task through. At each piece of news it takes stock from the task's rows, decides, and takes the steps. It keeps
 * nothing that the rows do not have, so a new run can take over at any moment.
 */
export function taskWorkflow(input: TaskInput): Promise<TrialCounts> {
  const run = new TaskRun(input);
  setHandler(newsSignal, () => run.noteNews());
  setHandler(cancelSignal, () => run.askCancel(), { description: 'Cancels the task, and keeps its saves.' });
  CancellationScope.current().cancelRequested.catch(() => run.askCancel());
  return CancellationScope.nonCancellable(() => run.seeThrough());
}

class TaskRun {
  private hasNews = false;
  private cancelAsked = false;
  private rentRefusal: RentRefusal | undefined;
  /** The labels of the steps that are under way. */
  private readonly underWay = new Set<string>();
  /** For each step that has just failed, when it may be tried again. */
  private readonly retryAt = new Map<string, number>();

  constructor(private readonly input: TaskInput) {}

  noteNews(): void {
    this.hasNews = true;
  }

  askCancel(): void {
    this.cancelAsked = true;
    this.noteNews();
  }

  async seeThrough(): Promise<TrialCounts> {
    const { task_id, timings } = this.input;
    for (;;) {
      this.hasNews = false;
      await this.storeCancel();
      const stepsUnderWay = new Set(this.underWay);
      const view = await storeActivities('Take stock').reviewTask(task_id);
      showTask(view);
      if (view.isFinished) {
        await storeActivities('Announce the end').announceTask(task_id);
        await condition(() => this.underWay.size === 0);
        // News may be that of a resume.
        if (!this.hasNews) return view.counts;
        continue;
      }

      const { steps, wakeAt } = decide(view, { now: Date.now(), timings, rentRefusal: this.rentRefusal });
      // A step that ended while stock was being taken may be missing from the view, and must not be taken twice.
      await this.takeSteps(
        steps.filter((step) => !stepsUnderWay.has(describeStep(step))),
        view,
      );
      await this.continueAsNewIfLong();
      await this.awaitNews(wakeAt);
    }
  }

  private async storeCancel(): Promise<void> {
    if (!this.cancelAsked) return;
    this.cancelAsked = false;
    await storeActivities('Stop the task: cancel').stopTask(this.input.task_id, 'cancel', null);
  }

  /** Only starts are waited for, since they take slots. A slow cloud or machine holds up no other step. */
  private async takeSteps(steps: Step[], view: TaskView): Promise<void> {
    for (const [label, at] of this.retryAt) if (at <= Date.now()) this.retryAt.delete(label);
    const due = steps.filter((step) => !this.retryAt.has(describeStep(step)));
    const taken = due.map((step) => ({ step, done: this.takeStep(step, view) }));
    await Promise.all(taken.filter(({ step }) => step.do === 'start').map(({ done }) => done));
  }

  /** Never throws. A step that failed is decided on again after a pause. */
  private async takeStep(step: Step, view: TaskView): Promise<void> {
    const label = describeStep(step);
    this.underWay.add(label);
    try {
      const isNews = await this.callActivity(step, label, view);
      if (isNews) this.noteNews();
    } catch (error) {
      log.warn(`${label}: ${describeError(error)}`);
      this.retryAt.set(label, Date.now() + this.input.timings.pollMs);
      this.noteNews();
    } finally {
      this.underWay.delete(label);
    }
  }

  /** False if the step went as planned and calls for no other, as when an attempt has started. */
  private async callActivity(step: Step, label: string, view: TaskView): Promise<boolean> {
    const { task_id } = this.input;
    const activities = remoteActivities(label, ONE_TRY);
    switch (step.do) {
      case 'start':
        return !(await activities.startAttempt(task_id, step.trial, step.uid));
      case 'rent': {
        // This is retried until it answers, since a lease that was admitted must get its workflow.
        const refusal = await remoteActivities(label).rentForTask(task_id, step);
        this.rentRefusal = refusal ? { ...refusal, at: Date.now(), openMachines: view.machines.length } : undefined;
        break;
      }
      case 'prepare':
        await activities.prepareMachine(task_id, step.uid);
        break;
      case 'cancel':
        await activities.cancelAttempt(task_id, step.trial);
        break;
      case 'settle':
        await activities.settleAttempt(task_id, step.trial);
        break;
      case 'give_back':
        await activities.giveMachineBack(step.uid, { why: step.why, delete_by: step.deleteBy });
        break;
      case 'stop':
        await activities.stopTask(task_id, step.reason, step.detail);
        this.rentRefusal = undefined;
        break;
      case 'finish':
        await activities.finishTask(task_id);
    }
    return true;
  }

  private async awaitNews(wakeAt: number | undefined): Promise<void> {
    const until = Math.min(wakeAt ?? Number.POSITIVE_INFINITY, ...this.retryAt.values());
    const hasNews = (): boolean => this.hasNews;
    if (this.hasNews) return;
    if (until === Number.POSITIVE_INFINITY) await condition(hasNews);
    else await condition(hasNews, Math.max(1, Math.ceil(until - Date.now())), { summary: 'Until the next deadline' });
  }

  /** The new run begins by taking stock, so it misses no news. */
  private async continueAsNewIfLong(): Promise<void> {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    if (historyLength < this.input.timings.historyEvents && !continueAsNewSuggested) return;
    await condition(() => this.underWay.size === 0);
    while (this.cancelAsked) await this.storeCancel();
    await continueAsNew(this.input);
  }
}

function showTask({ counts, machines, stopReason }: TaskView): void {
  const trials = Object.entries(counts).map(([state, count]) => `${count} ${state}`);
  const paragraphs = [
    `**Trials:** ${trials.join(', ')}`,
    ...(stopReason ? [`**Stopped:** ${stopReason}`] : []),
    ...machines.map(({ uid, stage, running, slots }) => `\`${uid}\`: ${stage}, ${running} of ${slots} slots in use`),
    'Signals: `cancel`',
  ];
  setCurrentDetails(paragraphs.join('\n\n'));
}
