/** Node.js can `require` these ES modules, but Jest's own loader cannot, so it compiles them as it does our source. */
const ES_MODULE_PACKAGES = [
  'ansi-regex',
  'env-paths',
  'get-east-asian-width',
  'is-safe-filename',
  'p-limit',
  'parse-ms',
  'pretty-bytes',
  'pretty-ms',
  'string-width',
  'strip-ansi',
  'yocto-queue',
];

module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  testTimeout: 120_000,
  maxWorkers: 2,
  testSequencer: '<rootDir>/test/support/sequencer.js',
  // A test that times out leaves its servers up, which would hold the run open for ever.
  forceExit: true,
  globalSetup: '<rootDir>/test/support/env.ts',
  transformIgnorePatterns: [`/node_modules/(?!(.*/node_modules/)?(${ES_MODULE_PACKAGES.join('|')})/)`, '/dist/'],
  transform: {
    '\\.(tsx?|js)$': [
      '@swc/jest',
      { jsc: { target: 'es2022', transform: { react: { runtime: 'automatic', importSource: 'hono/jsx' } } } },
    ],
  },
};
