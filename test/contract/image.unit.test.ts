import { findRegistry, ImageName } from '../../contract/image';
import { findBestImage } from '../../providers/kit/images';

const DIGEST = `@sha256:${'a'.repeat(64)}`;
const DOCKER_HUB = 'https://index.docker.io/v1/';

test.each([
  ['ubuntu', 'ubuntu', DOCKER_HUB],
  ['ubuntu:24.04', 'ubuntu:24.04', DOCKER_HUB],
  [' pytorch/pytorch:2.5.1-CUDA\r\n', 'pytorch/pytorch:2.5.1-CUDA', DOCKER_HUB],
  ['docker.io/lab/a_b', 'docker.io/lab/a_b', DOCKER_HUB],
  ['docker://nvcr.io/nvidia/pytorch:25.01-py3', 'nvcr.io/nvidia/pytorch:25.01-py3', 'nvcr.io'],
  [`localhost:5000/a${DIGEST}`, `localhost:5000/a${DIGEST}`, 'localhost:5000'],
  ['localhost/a', 'localhost/a', 'localhost'],
])('%j is the image %s, from %s', (typed, name, registry) => {
  expect(ImageName.parse(typed)).toBe(name);
  expect(findRegistry(name)).toBe(registry);
});

test.each(['', '--privileged', 'a b', 'Lab/Trainer', 'a:', 'https://ghcr.io/a', 'a;id', `${'a/'.repeat(199)}!`])(
  '%j is no image',
  (typed) => expect(ImageName.safeParse(typed).error.message).toContain('give a name such as'),
);

test("of a cloud's machine images, one with Docker is taken before a newer one without", () => {
  const pattern = /^(?<ubuntu>[\d.]+)(?<docker>-docker)?$/;
  expect(findBestImage(['24.04', '22.04-docker', '20.04-docker'], [pattern])).toBe('22.04-docker');
});
