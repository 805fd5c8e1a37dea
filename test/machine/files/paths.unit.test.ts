import { workspacePath } from '../../../machine/files/paths';

test('paths are spelled one way, and stay in the workspace', () => {
  for (const workdir of ['/workspace', '/home/me/workspace']) {
    for (const path of ['results/', './results', '/workspace/results', 'a/../results', `${workdir}/results`]) {
      expect(workspacePath(workdir, path, 'paths')).toBe('results');
    }
    for (const path of ['..', '/etc', '/workspace2', 'a/../../b']) {
      expect(() => workspacePath(workdir, path, 'paths')).toThrow('outside');
    }
  }
});
