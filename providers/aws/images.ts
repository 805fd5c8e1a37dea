import type { Image } from '@aws-sdk/client-ec2';
import { type Api, toFilters } from './api';
import type { Settings } from './config';

const DAY_MS = 86_400_000;

/** The setting that names the image: one for machines with a GPU, and one for those without. */
export type ImageSetting = 'image' | 'cpu_image';

const createdAt = (image: Image): number => Date.parse(image.CreationDate ?? '');

/** A region's images that match the setting, newest first. */
export async function listImages(
  api: Api,
  settings: Settings,
  region: string,
  setting: ImageSetting,
): Promise<Image[]> {
  const query = {
    Owners: [settings[`${setting}_owner`]],
    Filters: toFilters({ name: settings[setting], state: 'available', architecture: 'x86_64' }),
  };
  const { Images = [] } = await api.read(region, (ec2, options) => ec2.describeImages(query, options));
  return Images.sort((a, b) => createdAt(b) - createdAt(a) || String(a.ImageId).localeCompare(String(b.ImageId)));
}

/**
 * Every try of an order must name the same image. An image is published some time after it is made, so a very new one
 * could appear between two tries. The newest that is a day older than the order cannot.
 */
export function chooseImage(newestFirst: Image[], orderedAt: number): Image | undefined {
  const settled = newestFirst.find((image) => createdAt(image) < orderedAt - DAY_MS);
  return settled ?? newestFirst.find((image) => createdAt(image) <= orderedAt);
}

/** The size of the image's root snapshot. EC2 refuses a smaller volume. */
export function smallestDiskGb(image: Image | undefined): number {
  const root = image?.BlockDeviceMappings?.find((mapping) => mapping.DeviceName === image.RootDeviceName);
  return root?.Ebs?.VolumeSize ?? 0;
}
