import { isIPv6 } from 'node:net';
import { VERSION } from '../../api/version';
import { errorMessage } from '../../contract/errors';
import type { Offer } from '../../contract/offer';
import { iso } from '../../contract/time';
import { NotApplicable } from './checks';

const CHECKS = ['Boot', 'Job', 'GPUs', 'Backstop', 'Save', 'Deletion'] as const;
type Check = (typeof CHECKS)[number];

interface Result {
  verdict: 'passed' | 'failed' | 'skipped';
  seconds: number;
  note: string;
}

/** The service has hidden the credentials in a cloud's errors. These are what else could name the owner or a machine. */
const IDENTIFIERS = [
  /\b(https?:\/\/|arn:|projects\/|subscriptions\/)\S+/gi,
  /\bproject '[^']*'/gi,
  /[\w.+-]+@[\w-]+(\.[\w-]+)+/g,
  /\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/gi,
  /\b\d{1,3}(\.\d{1,3}){3}\b/g,
  /\b\d{12}\b/g,
  // A host name is known by its ending or its place, since permissions and error codes have dots too.
  /\b([\w-]+\.)+(com|net|org|edu|gov|cloud|dev|app|host|run|internal|local|lan|[a-z]{2})\b(?!\.?[\w-])/gi,
  /(?<=\b(ENOTFOUND|EAI_AGAIN) )[\w.-]*\w/g,
  /\b[a-z][\w.@-]*(?=:\d{2,5}\b(?!\.\d))/gi,
];

/** Times have colons too, so each match is checked. */
const MAYBE_IPV6 = /(?<![\w:])[0-9a-f]*(:[0-9a-f]*){2,}(\.\d+){0,3}(%\w+)?(?!\w)/gi;

function hideIfIPv6(match: string): string {
  const withoutPort = match.replace(/:\d*$/, '');
  return isIPv6(match) || isIPv6(withoutPort) ? '[hidden]' : match;
}

export const hideIdentifiers = (text: string): string =>
  IDENTIFIERS.reduce((shown, pattern) => shown.replace(pattern, '[hidden]'), text.replace(MAYBE_IPV6, hideIfIPv6))
    .replace(/\s+/g, ' ')
    .trim();

/** What one run of `provider smoke` found, in a form that can be pasted into a bug report. */
export class SmokeReport {
  private readonly results = new Map<Check, Result>();

  constructor(private readonly offer: Offer) {}

  /** Runs a check, and notes how it went. False if it failed. */
  async check(name: Check, run: () => Promise<string>): Promise<boolean> {
    const startedAt = Date.now();
    const { verdict, note } = await run().then(
      (seen) => ({ verdict: 'passed' as const, note: seen }),
      (error: unknown) => ({
        verdict: error instanceof NotApplicable ? ('skipped' as const) : ('failed' as const),
        note: errorMessage(error),
      }),
    );
    this.results.set(name, { verdict, note, seconds: Math.round((Date.now() - startedAt) / 1000) });
    console.log(`${name}: ${note}`);
    return verdict !== 'failed';
  }

  get failures(): string[] {
    return [...this.results.values()].filter(({ verdict }) => verdict === 'failed').map(({ note }) => note);
  }

  toString(): string {
    const { provider, instance_type, region } = this.offer;
    const rows = CHECKS.map((name) => {
      const { verdict = 'not run', seconds, note = '' } = this.results.get(name) ?? {};
      const time = seconds === undefined ? '' : `${seconds} s`;
      return `${name.padEnd(9)} ${verdict.padEnd(7)} ${time.padStart(6)}  ${hideIdentifiers(note)}`.trimEnd();
    });
    return [
      `merv-sandboxes ${VERSION} on Node.js ${process.versions.node} (${process.platform}), ${iso(Date.now())}`,
      `${provider} ${instance_type}${region ? ` in ${region}` : ''}`,
      ...rows,
    ].join('\n');
  }
}
