import { FakeDigitalOcean } from './digitalocean';
import { FakeHyperstack } from './hyperstack';
import { FakeLambda } from './lambda_labs';
import type { RestCloud } from './rest';
import { FakeRunPod } from './runpod';
import { FakeTensorDock } from './tensordock';
import { FakeThunder } from './thunder_compute';
import { FakeVast } from './vast';
import { FakeVerda } from './verda';
import { FakeVoltagePark } from './voltage_park';

/** The fakes of the clouds with a plain JSON API, by provider name. They load no vendor's SDK, and so start quickly. */
export const restFakes: Record<string, () => RestCloud> = {
  lambda_labs: () => new FakeLambda(),
  thunder_compute: () => new FakeThunder(),
  hyperstack: () => new FakeHyperstack(),
  digitalocean: () => new FakeDigitalOcean(),
  verda: () => new FakeVerda(),
  voltage_park: () => new FakeVoltagePark(),
  tensordock: () => new FakeTensorDock(),
  runpod: () => new FakeRunPod(),
  vast: () => new FakeVast(),
};
