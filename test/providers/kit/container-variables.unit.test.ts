import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

test("jobs get a container image's settings, and nothing that looks like a credential", () => {
  const settings = ['TOKENIZERS_PARALLELISM', 'TIKTOKEN_CACHE_DIR', 'KEYBOARD_LAYOUT', 'CUDA_VERSION'];
  const credentials = ['RUNPOD_API_KEY', 'APIKEY', 'HF_TOKEN', 'AUTHTOKEN2', 'apiKeyValue', 'ACCESSKEYID', 'SSH_KEYS'];
  credentials.push('PGPASSWORD', 'SECRETVALUE', 'TIKTOKEN_API_KEY');
  const script = readFileSync(join(__dirname, '../../../providers/kit/container.sh'), 'utf8');
  const [listing] = /^list_image_variables.*?^}$/ms.exec(script);
  const env = Object.fromEntries([...settings, ...credentials].map((name) => [name, 'x']));
  const printed = execFileSync('/bin/sh', ['-c', `image_path=/usr/bin:/bin; ${listing}; list_image_variables`], {
    env,
  });
  expect(
    String(printed)
      .match(/\w+(?==x$)/gm)
      .sort(),
  ).toEqual(settings.sort());
});
