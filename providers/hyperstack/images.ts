import { z } from 'zod';
import type { Offer } from '../../contract/offer';
import { findBestImage, noSuitableImage } from '../kit/images';
import { Rows } from '../kit/rows';
import type { HyperstackApi } from './api';
import { listFlavors } from './offers';

const Image = z.object({
  name: z.string(),
  flavor_restrictions: z
    .object({
      has_flavor_restrictions: z.boolean().nullish(),
      compatible_flavors: z.array(z.object({ flavor_name: z.string().nullish() })).nullish(),
    })
    .nullish(),
});
type Image = z.infer<typeof Image>;
const ImageGroup = z.object({ images: Rows });

/** A flavor that takes any image has the text `"{}"` here, or nothing, and so does not fit this shape. */
const ImageRestrictions = z.object({
  has_image_restrictions: z.literal(true),
  /** A `soft` restriction only warns. */
  restriction_type: z.string().nullish(),
  compatible_images: z.array(z.object({ image_name: z.string().nullish() })),
});

const IMAGE_WITH_DRIVERS = /^Ubuntu Server (?<ubuntu>[\d.]+) LTS R\d+ CUDA (?<cuda>[\d.]+)(?<docker> with Docker)?$/;
const PLAIN_IMAGE = /^Ubuntu Server (?<ubuntu>[\d.]+) LTS( \([\w ]+\))?$/;

/** An image can be tied to certain flavors, and a flavor to certain images. The choice keeps to both. */
export async function findImage(api: HyperstackApi, offer: Offer): Promise<string> {
  const region = offer.region ?? '';
  const [images, flavors] = await Promise.all([listImages(api, region), listFlavors(api, region)]);
  const flavor = flavors.find(({ name }) => name === offer.instance_type);
  const restrictions = ImageRestrictions.safeParse(flavor?.image_restrictions).data;

  const patterns = [offer.gpu ? IMAGE_WITH_DRIVERS : PLAIN_IMAGE];
  const names = images.filter((image) => allowsFlavor(image, offer.instance_type)).map(({ name }) => name);
  if (restrictions) {
    const listedByFlavor = new Set(restrictions.compatible_images.map(({ image_name }) => image_name));
    const listedNames = names.filter((name) => listedByFlavor.has(name));
    const bestListed = findBestImage(listedNames, patterns);
    if (bestListed) return bestListed;
    if (restrictions.restriction_type !== 'soft') throw noSuitableImage(offer);
  }
  const best = findBestImage(names, patterns);
  if (!best) throw noSuitableImage(offer);
  return best;
}

async function listImages(api: HyperstackApi, region: string): Promise<Image[]> {
  const reply = await api.call('GET', '/core/images', z.object({ images: Rows }), { query: { region } });
  const rows = api.rows.parse(reply.images, ImageGroup).flatMap((group) => group.images);
  return api.rows.parse(rows, Image);
}

function allowsFlavor({ flavor_restrictions: restrictions }: Image, flavorName: string): boolean {
  if (!restrictions?.has_flavor_restrictions) return true;
  return restrictions.compatible_flavors?.some(({ flavor_name }) => flavor_name === flavorName) ?? false;
}
