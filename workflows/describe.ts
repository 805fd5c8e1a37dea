import { setCurrentDetails, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { type LeaseState, leaseEnding } from '../contract/lease-state';
import { leaseSearchAttributes, SEARCH_ATTRIBUTES } from './messages';

// What operators see of a workflow in Temporal UI.

/**
 * Whether this workflow may set search attributes. A server that has not registered them fails every task that does,
 * so they are used only if the workflow was started with them.
 */
export const isSearchable = (): boolean =>
  workflowInfo().typedSearchAttributes.get(SEARCH_ATTRIBUTES.project) !== undefined;

/** Temporal UI renders details as Markdown, and callers' text must stay text. */
const escapeMarkdown = (value: string): string => value.replace(/\s+/g, ' ').replace(/[!-/:-@[-`{-~]/g, '\\$&');

function describeStatus(state: LeaseState): string {
  const ending = leaseEnding(state);
  const phase = state.phase === state.status ? '' : ` (${escapeMarkdown(state.phase)})`;
  const reason = ending ? `, ${ending.reason}` : '';
  const detail = state.detail ? `: ${escapeMarkdown(state.detail)}` : '';
  return `**${state.status}**${phase}${reason}${detail}`;
}

export function showLease(state: LeaseState, before?: LeaseState): void {
  const { offer, order, term, experiments } = state;
  const price = offer.price_usd_per_hour === null ? 'an unknown price' : `$${offer.price_usd_per_hour} an hour`;
  const paragraphs = [
    describeStatus(state),
    `${escapeMarkdown(`${offer.provider} ${offer.instance_type}`)} at ${price}, named ${order.name}`,
    `Expires ${term ? new Date(term.expires_at).toISOString() : 'not set'}`,
    `Experiments: ${escapeMarkdown(experiments.join(', ')) || 'none'}`,
    'Signals: `extend` (seconds) and `release`',
  ];
  setCurrentDetails(paragraphs.join('\n\n'));

  const attributes = leaseSearchAttributes(state);
  const attributesChanged = before && JSON.stringify(leaseSearchAttributes(before)) !== JSON.stringify(attributes);
  if (attributesChanged && isSearchable()) upsertSearchAttributes(attributes);
}

export function showJob(status: string, details: string): void {
  setCurrentDetails(details);
  if (isSearchable()) upsertSearchAttributes([{ key: SEARCH_ATTRIBUTES.status, value: status }]);
}
