import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { findBestImage, noSuitableImage } from '../kit/images';
import { Rows } from '../kit/rows';
import type { VerdaApi } from './api';

const Image = z.object({ image_type: z.string() });

// Verda writes `24.04.cuda12.9.docker` today, and its SDKs still show `ubuntu-24.04-cuda-12.8-open-docker`. Any other
// ending, such as `.cc` or `.kubernetes-1.33`, marks an image for a special purpose, and matches none of these.
const IMAGES_WITH_DRIVERS = [
  /^(?<ubuntu>\d+\.\d+)\.cuda(?<cuda>\d+(\.\d+)*)(?<docker>\.docker)?$/,
  /^ubuntu-(?<ubuntu>[\d.]+)-cuda-(?<cuda>[\d.]+)(-open)?(?<docker>-docker)?$/,
];
const IMAGES_FOR_V100 = [/^(?<ubuntu>\d+\.\d+)\.cuda(?<cuda>\d+(\.\d+)*)-v100(?<docker>\.docker)?$/];
const PLAIN_IMAGES = [/^(?<ubuntu>\d+\.\d+)\.base$/, /^ubuntu-(?<ubuntu>[\d.]+)$/];

export async function findImage(api: VerdaApi, offer: Offer): Promise<string> {
  const rows = await api.call('GET', '/images', Rows, { query: { instance_type: offer.instance_type } });
  const names = api.rows.parse(rows, Image).map((image) => image.image_type);

  // The newest drivers have dropped the V100, so it has images of its own.
  const bestForV100 = offer.gpu === 'V100' ? findBestImage(names, IMAGES_FOR_V100) : undefined;
  const best = bestForV100 ?? findBestImage(names, offer.gpu_count ? IMAGES_WITH_DRIVERS : PLAIN_IMAGES);
  if (!best) throw noSuitableImage(offer);
  return best;
}
