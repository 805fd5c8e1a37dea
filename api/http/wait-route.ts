import { setTimeout as sleep } from 'node:timers/promises';
import { Hono } from 'hono';
import { streamText } from 'hono/streaming';
import type { Services } from '../services';
import { findWork, type Work } from './awaited-work';

/** A comment is written this often, so that proxies do not take the connection for dead. */
const KEEP_ALIVE_MS = 20_000;
const LONGEST_WAIT_MS = 3_600_000;
const PAUSE_IN_OUTAGE_MS = 2000;
const LONGEST_LABEL_ECHOED = 128;

/** The `wait_url` of a job or a task. Existing watchers parse these lines strictly. */
export function waitRoute(services: Services): Hono {
  const { links, gate } = services;
  return new Hono().get('/wait/:uid/:label/:signature', async (c) => {
    const { uid, label, signature } = c.req.param();
    const work = links.isValidWaitUrl(uid, label, signature) ? await findWork(services, uid, label) : undefined;
    if (!work) {
      const safeLabel = label.replace(/[^\w.-]/g, '_').slice(0, LONGEST_LABEL_ECHOED);
      return c.text(`MERV_RUNS_WAIT no_such_run ${safeLabel}\n`, 410);
    }

    // The response goes out at once, but the gate must count the wait until its last line is written.
    return new Promise<Response>((respond, refuse) => {
      const streamLines = (signal: AbortSignal): Promise<void> =>
        new Promise((onEnd) => {
          c.header('x-accel-buffering', 'no');
          respond(
            streamText(c, (stream) =>
              reportUntilEnd(work, label, (line) => stream.writeln(line), signal).finally(onEnd),
            ),
          );
        });
      gate.admit(`waits of ${work.projectId}`, c.req.raw.signal, streamLines).catch(refuse);
    });
  });
}

async function reportUntilEnd(
  atStart: Work,
  label: string,
  writeLine: (line: string) => Promise<unknown>,
  signal: AbortSignal,
): Promise<void> {
  const deadline = Date.now() + LONGEST_WAIT_MS;
  let work = atStart;
  do {
    await writeLine(`# waiting for ${label} ${await work.readWarning()}`.trimEnd());
    try {
      work = await work.wait({ until: Math.min(deadline, Date.now() + KEEP_ALIVE_MS), signal });
    } catch {
      // An outage of the store is waited out, since it is no reason to wake a sleeping agent.
      await sleep(PAUSE_IN_OUTAGE_MS);
    }
  } while (!work.end && !signal.aborted && Date.now() < deadline);

  const { end } = work;
  if (end) await writeLine(`MERV_RUNS_WAIT done ${label} status=${end.status} exit_code=${end.exitCode ?? 'none'}`);
  else await writeLine(`MERV_RUNS_WAIT still_running ${label}`);
}
