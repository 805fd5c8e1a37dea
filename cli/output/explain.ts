import { errorMessage, Refusal } from '../../contract/errors';
import type { Offer } from '../../contract/offer';
import { toSafeLine } from './terminal';

// The service's refusals name tools and their fields. These tables give the command or flag for each.

const COMMANDS: Record<string, string> = {
  'sandbox.options': 'options',
  'sandbox.request': 'rent',
  'sandbox.list': 'ls --all',
  'sandbox.get': 'ls',
  'sandbox.extend': 'extend',
  'sandbox.update': 'update',
  'sandbox.runs': 'jobs',
  'task.list': 'tasks',
  'task.get': 'wait',
  'task.resume': 'resume',
  'spend.report': 'spend',
  'secret.set': 'secret set',
  'secret.list': 'secret list',
};
const FLAGS: Record<string, string> = {
  time_limit: '--for',
  idle_timeout_seconds: '--idle',
  wait_for_capacity_seconds: '--wait-for-capacity',
  timeout_seconds: '--timeout',
  stall_timeout_seconds: '--stall-timeout',
  max_price_usd_per_hour: '--max-price',
  instance_type: 'type',
  provider: '--provider',
  retain: '--retain',
  save_every_seconds: '--save-every',
  image: '--image',
  registry_secret: '--registry-secret',
  stop_grace_seconds: '--stop-grace',
  secrets: '--secret',
  gpu: '--gpu',
  budget_usd: '--budget',
  max_machines: '--machines',
  gpus_per_trial: '--gpus-per-trial',
  trials_per_machine: '--trials-per-machine',
  max_recoveries: '--max-recoveries',
  matrix: '--matrix',
  trials: '--trial',
};

const NEAREST_OFFERS_SHOWN = 3;
const NEW_KEY_ADVICE = '. If `dev` or `service install` gave it to you, run that again, which makes a new one.';

/** Words an error as one line for the command line, with its cause and what to do about it. */
export function explainError(error: unknown): string {
  if (!(error instanceof Refusal)) return toSafeLine(errorMessage(error));
  const message = rewordAdvice(fieldsToFlags(toolsToCommands(error.message)));
  const nearest = listNearestOffers(error);
  return toSafeLine(nearest.length > 0 ? `${message} Nearest: ${nearest.join(', ')}.` : message);
}

function toolsToCommands(message: string): string {
  return message.replace(/\b[a-z]+\.[a-z]+\b/g, (tool) =>
    COMMANDS[tool] ? `\`merv-sandboxes ${COMMANDS[tool]}\`` : tool,
  );
}

/** A field such as `provider` is also a plain word, so most are replaced only where they start the message. */
function fieldsToFlags(message: string): string {
  const leadingField = /^\w+(?=[:.[])/;
  const unmistakableField =
    /\b(time_limit|instance_type|wait_for_capacity_seconds|budget_usd|trials_per_machine|max_recoveries)\b|(?<=meets )max_price\w+/g;
  const toFlag = (field: string): string => FLAGS[field] ?? field;
  return message.replace(leadingField, toFlag).replace(unmistakableField, toFlag);
}

/** Replaces the advice that only a caller of the tools could follow. */
function rewordAdvice(message: string): string {
  return message
    .replace(
      /Give (?:a --for|seconds) of at most (\d+)/,
      (_, seconds) => `Ask for at most ${Math.floor(seconds / 60)}m`,
    )
    .replace(' Name others in paths.', ' See what is there with `merv-sandboxes ssh -- ls`.')
    .replace('details.nearest, or ', '')
    .replace(/(?<=This key is revoked\. Ask the operator for one)\./, NEW_KEY_ADVICE);
}

function listNearestOffers({ code, details }: Refusal): string[] {
  if (code !== 'unknown_offer' || !Array.isArray(details.nearest)) return [];
  const offers: Offer[] = details.nearest.slice(0, NEAREST_OFFERS_SHOWN);
  // Offers that differ only in their region read the same.
  return [...new Set(offers.map(describeOffer))];
}

function describeOffer({ instance_type, provider, price_usd_per_hour }: Offer): string {
  const price = price_usd_per_hour === null ? '' : ` at $${price_usd_per_hour.toFixed(2)}/h`;
  return `${instance_type} on ${provider}${price}`;
}
