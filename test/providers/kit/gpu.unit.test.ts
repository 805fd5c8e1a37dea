import { gpuMemory, gpuModel } from '../../../providers/kit/gpu';

const SPELLINGS = {
  H100: [
    'h100',
    ' H100 ',
    'H100 (80 GB SXM5)',
    'H100 (80 GB PCIe)',
    'H100-80G-PCIe-NVLink',
    'H100-80G-SXM5-IB',
    'nvidia_h100',
    'h100-sxm5-80gb',
    'nvidia-h100-mega-80gb',
    'H100 NVL',
    '8x H100 SXM5 80GB',
  ],
  H200: ['H200-141G-SXM5', 'nvidia_h200'],
  GH200: ['GH200 (96 GB)'],
  A10: ['a10', 'A10 (24 GB PCIe)', 'A10G'],
  A100: ['a100xl', 'A100 (40 GB SXM4)', 'A100-80G-PCIe', 'A100 80GB', 'a100-sxm4-80gb', 'nvidia-tesla-a100'],
  A6000: ['a6000', 'A6000 (48 GB)', 'RTX-A6000', 'RTX A6000', 'rtxa6000-pcie-48gb'],
  RTX6000: ['RTX 6000 (24 GB)'],
  RTX6000ADA: ['nvidia_rtx6000_ada', 'RTX 6000 Ada', 'rtx6000ada-pcie-48gb', 'RTX-A6000-ada'],
  RTXPRO6000: ['RTX PRO 6000', 'RTX-PRO6000-SE', 'RTX PRO 6000 CC'],
  RTX4090: ['4090', 'RTX 4090', 'geforcertx4090-pcie-24gb'],
  V100: ['Tesla V100 (16 GB)', 'v100-sxm2-16gb'],
  L4: ['l4', 'nvidia-l4'],
  L40: ['L40'],
  L40S: ['nvidia_l40s', 'l40s-pcie-48gb'],
  B200: ['B200 (180 GB SXM6)', 'B200-SXM'],
  GB200: ['nvidia-gb200'],
  MI300X: ['amd_mi300x'],
};

test.each(Object.entries(SPELLINGS))('every spelling of %s gives that name', (model, spellings) => {
  for (const spelling of [model, ...spellings]) expect([spelling, gpuModel(spelling)]).toEqual([spelling, model]);
});

test('a name with no model in it gives no model', () => {
  expect(['', 'GPU', 'nvidia'].map(gpuModel)).toEqual([null, null, null]);
});

test('memory comes from the name, else from a model that has one size, else is unknown', () => {
  expect(gpuMemory('A100 (40 GB SXM4)')).toBe(40 * 1024);
  expect(gpuMemory('A100-80G-PCIe')).toBe(80 * 1024);
  expect(gpuMemory('h100-nvl-94gb')).toBe(94 * 1024);
  expect(gpuMemory('RTX-A6000')).toBe(48 * 1024);
  expect(gpuMemory('B200-SXM')).toBe(180 * 1024);
  expect(gpuMemory('B300-SXM')).toBe(288 * 1024);
  expect(['A100', 'A10G', ''].map(gpuMemory)).toEqual([null, null, null]);
});
