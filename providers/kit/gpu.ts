/** The words in a GPU's name that do not tell one model from another. */
const IGNORED_WORDS = [
  /^(nvidia|amd|tesla|geforce|quadro|instinct|gpu)$/, // maker and brand
  /^(pcie|pci|sxm\d*|nvl|nvlink|mega|ib|sm|se)$/, // form factor and interconnect
  /^(hbm\w*|\d+gb?|gb)$/, // memory
  /^(\d+x|x\d+)$/, // number of GPUs
  /^(spot|cc)$/, // how it is sold: as spot, or for confidential computing
];

/** Other spellings of a model, each with the one that we use. */
const ALIASES: Record<string, string> = {
  A100XL: 'A100',
  A10G: 'A10',
  RTXA4000: 'A4000',
  RTXA5000: 'A5000',
  RTXA6000: 'A6000',
  RTXA6000ADA: 'RTX6000ADA',
  '6000ADA': 'RTX6000ADA',
  '4000ADA': 'RTX4000ADA',
  RTX6000PRO: 'RTXPRO6000',
  '3090': 'RTX3090',
  '4090': 'RTX4090',
  '5090': 'RTX5090',
};

/** The memory of the models that are sold with one size of it, or nearly always so. */
const USUAL_GB: Record<string, number> = {
  A4000: 16,
  A5000: 24,
  A6000: 48,
  B200: 180,
  B300: 288,
  H100: 80,
  H200: 141,
  L4: 24,
  L40: 48,
  L40S: 48,
  RTX4090: 24,
  RTX5090: 32,
  RTX6000ADA: 48,
  RTXPRO6000: 96,
};

/** Matches `80GB`, `80 GB` and `80G` as words of their own, and so not the `10G` of `A10G`. */
const GIGABYTES_IN_NAME = /(?<![a-z0-9])(\d+) ?gb?(?![a-z0-9])/i;

/**
 * One spelling of a GPU model for every cloud and every caller: `nvidia_h100`, `H100 (80 GB SXM5)` and
 * `h100-sxm5-80gb` are all `H100`. Memory and form factor are dropped, since `gpu_memory` tells those apart.
 */
export function gpuModel(name: string): string | null {
  const words = name
    .toLowerCase()
    // "80 GB" must become one word, or its number would be taken for a part of the model.
    .replace(/(\d)\s+gb\b/g, '$1gb')
    // TensorDock joins this brand to the model, as in `geforcertx4090`.
    .replace(/geforce/g, '')
    .split(/[^a-z0-9]+/);
  const modelWords = words.filter((word) => !IGNORED_WORDS.some((pattern) => pattern.test(word)));
  const model = modelWords.join('').toUpperCase();
  if (model === '') return null;
  return ALIASES[model] ?? model;
}

/** One GPU's memory in MiB, for clouds that give it only as a part of the name, or not at all. */
export function gpuMemory(name: string): number | null {
  const statedGb = Number(GIGABYTES_IN_NAME.exec(name)?.[1]);
  const gb = statedGb || USUAL_GB[gpuModel(name) ?? ''];
  return gb ? gb * 1024 : null;
}
