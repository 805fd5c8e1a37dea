import { setTimeout as sleep } from 'node:timers/promises';
import { MervClient, type ToolInput, type ToolName, type ToolOutput } from '../../api/client';
import { Refusal, retryAfterSeconds } from '../../contract/errors';
import { explainError } from '../output/explain';
import { note } from '../output/terminal';
import { connect } from './connection';

const PATIENCE_MS = 120_000;
const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 3000;
const LONG_POLL_SECONDS = 30;

export const isOutage = (error: unknown): boolean =>
  error instanceof Refusal && (error.code === 'unavailable' || error.code === 'rate_limited');

/**
 * A client that outlasts a restart of the service, so every call through it must be safe to repeat. A gateway that
 * has never answered is an error at once, since it is more likely not started than restarting.
 */
export class PatientClient {
  private hasAnswered = false;
  private isDown = false;

  private readonly client: MervClient;

  constructor({ options }: MervClient = connect()) {
    // This waits out a rate limit itself, so that it can say why it is waiting.
    this.client = new MervClient({ ...options, rateLimitPatienceMs: 0 });
  }

  async call<Name extends ToolName>(
    tool: Name,
    input: ToolInput<Name>,
    patienceMs = PATIENCE_MS,
  ): Promise<ToolOutput<Name>> {
    const deadline = Date.now() + patienceMs;
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      try {
        const reply = await this.client.call(tool, input);
        if (this.isDown) note('The service answers again.');
        this.hasAnswered = true;
        this.isDown = false;
        return reply;
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        if (error.code === 'rate_limited') this.hasAnswered = true;
        const askedMs = (retryAfterSeconds(error) ?? 0) * 1000;
        const mayRetry = isOutage(error) && this.hasAnswered && Date.now() + askedMs <= deadline;
        if (!mayRetry) throw error;
        if (!this.isDown) note(`Trying again: ${explainError(error)}`);
        this.isDown = true;
        await sleep(askedMs + pauseMs);
      }
    }
  }

  /** Lets the service hold the call until there is news, and tries again through an outage of any length. */
  longPoll<Name extends 'sandbox.get' | 'sandbox.job' | 'task.get'>(
    tool: Name,
    input: ToolInput<Name>,
  ): Promise<ToolOutput<Name>> {
    return this.call(tool, { ...input, wait_seconds: LONG_POLL_SECONDS }, Infinity);
  }
}
