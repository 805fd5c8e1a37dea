import { z } from 'zod';
import { LeaseStatus } from '../../contract/lease';
import { LIMITS } from '../../contract/limits';
import { Offer } from '../../contract/offer';
import { literalWarning } from '../../machine/files/paths';
import type { Rental } from '../../operations/leases/rent';
import type { LeaseAccess } from '../../operations/leases/ssh-access';
import type { NeedsSelection } from '../../operations/providers/choose-offers';
import type { FoundOffers } from '../../operations/providers/offers';
import { advice, joinHints } from './advice';
import { Facts, toFacts } from './facts';

const OPTIONS_TO_SELECT_FROM = 10;

const CloudErrors = z.array(z.object({ provider: z.string(), message: z.string() }));

export const OptionsReply = z.object({
  options: z.array(Offer),
  total: z.number(),
  errors: CloudErrors,
  next_page: z.string().nullable(),
  ...advice,
});

export const RentalReply = Facts.extend({
  status: z.enum([...LeaseStatus.options, 'needs_selection']),
  reused: z.boolean().optional(),
  options: z.array(Offer).optional(),
  errors: CloudErrors.optional(),
});
type RentalReply = z.infer<typeof RentalReply>;

/** Offers have no ids, so a page is named by the number of offers before it. */
export function toOptionsReply(found: FoundOffers, limit: number, page = '0'): z.infer<typeof OptionsReply> {
  const { offers, errors, whyNoneAsked } = found;
  const from = Number(page);
  const to = from + Math.min(limit, LIMITS.listLength);
  const hint =
    offers.length > 0
      ? 'Rent one with sandbox.request, its provider and its instance_type.'
      : 'Nothing matches. Try fewer filters.';
  return {
    options: offers.slice(from, to),
    total: offers.length,
    errors,
    next_page: to < offers.length ? String(to) : null,
    hint: whyNoneAsked ?? hint,
  };
}

const TO_SELECT: Record<NeedsSelection['missing'], string> = {
  instance_type: 'Call again with an instance_type and its provider, or with select: "cheapest".',
  provider: 'Call again with a provider, since several sell that type.',
};

export function toSelectionReply({ offers, errors, missing, whyNoneAsked }: NeedsSelection): RentalReply {
  const wayOut = offers.length > 0 ? TO_SELECT[missing] : 'No offer matches. Try fewer filters.';
  return {
    status: 'needs_selection',
    options: offers.slice(0, OPTIONS_TO_SELECT_FROM),
    errors,
    hint: `Nothing was rented. ${whyNoneAsked ?? wayOut}`,
  };
}

export function toRentalReply({ reused, ignoredFields, request }: Rental, access: LeaseAccess): RentalReply {
  const facts = toFacts(access);
  const note = reused ? reuseHint(ignoredFields, request.market, facts.market) : literalWarning(request.retain);
  return { ...facts, reused, hint: joinHints(note, facts.hint) };
}

export function reuseHint(ignoredFields: string[], askedMarket?: string, market?: string): string | undefined {
  const isUnaskedSpot = market === 'spot' && askedMarket === undefined;
  return joinHints(
    "The experiment's live machine was reused.",
    isUnaskedSpot && 'It is spot, which this request did not ask for. Use additional for a machine on demand.',
    ignoredFields.length > 0 &&
      `Not applied: ${ignoredFields.join(', ')}. Use sandbox.extend for more time, or additional for another machine.`,
  );
}
