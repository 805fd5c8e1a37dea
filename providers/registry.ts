import { aws } from './aws';
import { azure } from './azure';
import { digitalocean } from './digitalocean';
import { gcp } from './gcp';
import { hyperstack } from './hyperstack';
import { lambdaLabs } from './lambda_labs';
import { local } from './local';
import { modal } from './modal';
import type { ProviderDefinition } from './provider';
import { runpod } from './runpod';
import { ssh } from './ssh';
import { tensordock } from './tensordock';
import { thunderCompute } from './thunder_compute';
import { vast } from './vast';
import { verda } from './verda';
import { voltagePark } from './voltage_park';

/** Every provider, in the order in which `provider.list` and the console show them. */
export const definitions: readonly ProviderDefinition[] = [
  lambdaLabs,
  thunderCompute,
  hyperstack,
  digitalocean,
  verda,
  voltagePark,
  tensordock,
  runpod,
  vast,
  aws,
  gcp,
  azure,
  modal,
  local,
  ssh,
];
