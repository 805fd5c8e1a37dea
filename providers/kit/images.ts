import type { ImageSupport } from '../../contract/image';
import type { Offer } from '../../contract/offer';
import { ProviderError } from '../provider';

/** The newest release that the runner has met on a machine. A newer one is used only if a setting names it. */
const NEWEST_TESTED_UBUNTU = '24.04';

interface Image {
  name: string;
  ubuntu: string;
  cuda: string;
  hasDocker: boolean;
}

const compareVersions = (a: string, b: string): number => a.localeCompare(b, 'en', { numeric: true });

/**
 * The best of the images whose names match one of `patterns`: one with Docker, then the newest tested Ubuntu, then the
 * newest CUDA. A pattern has a group named `ubuntu`, and may have `cuda` and `docker`.
 */
export function findBestImage(names: string[], patterns: RegExp[]): string | undefined {
  const images = names.flatMap((name) => parseImage(name, patterns) ?? []);
  const tested = images.filter(({ ubuntu }) => compareVersions(ubuntu, NEWEST_TESTED_UBUNTU) <= 0);
  return tested.sort(worstFirst).at(-1)?.name;
}

/** For a cloud whose image for NVIDIA's GPUs comes with Docker and NVIDIA's toolkit, and whose others do not. */
export function dockerWithNvidiaGpus({ gpu }: Offer): ImageSupport | null {
  const isAmd = /^MI\d/i.test(gpu ?? '');
  return gpu && !isAmd ? 'per_job' : null;
}

export function noSuitableImage(offer: Offer): ProviderError {
  const wanted = offer.gpu ? 'Ubuntu image with GPU drivers' : 'plain Ubuntu image';
  const setting = offer.gpu ? 'image' : 'cpu_image';
  return new ProviderError(
    'invalid',
    `Found no ${wanted}, of ${NEWEST_TESTED_UBUNTU} or older, for ${offer.instance_type}. Name one in the ${setting} setting.`,
  );
}

function parseImage(name: string, patterns: RegExp[]): Image | undefined {
  const parts = patterns.map((pattern) => pattern.exec(name)?.groups).find(Boolean);
  if (!parts?.ubuntu) return undefined;
  return { name, ubuntu: parts.ubuntu, cuda: parts.cuda ?? '', hasDocker: parts.docker !== undefined };
}

function worstFirst(a: Image, b: Image): number {
  return (
    Number(a.hasDocker) - Number(b.hasDocker) ||
    compareVersions(a.ubuntu, b.ubuntu) ||
    compareVersions(a.cuda, b.cuda) ||
    compareVersions(a.name, b.name)
  );
}
