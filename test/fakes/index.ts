import { FakeAws } from './aws';
import { FakeAzure } from './azure';
import type { FakeCloud } from './cloud';
import { FakeGcp } from './gcp';
import { FakeModal } from './modal';
import { restFakes } from './rest-clouds';

/** Every cloud's fake, by provider name. The shared suites run once for each entry. */
export const fakes: Record<string, () => FakeCloud> = {
  ...restFakes,
  aws: () => new FakeAws(),
  gcp: () => new FakeGcp(),
  azure: () => new FakeAzure(),
  modal: () => new FakeModal(),
};
