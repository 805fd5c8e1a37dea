#!/usr/bin/env node
// This comes first, because an old Node.js cannot load the other imports. Keep this file to syntax that it can parse.
import './require-supported-node';
import { errorMessage } from '../contract/errors';
import { createProgram } from './usage';

function reportError(error: unknown): void {
  console.error(`merv-sandboxes: ${errorMessage(error)}`);
  process.exitCode = 1;
}

/** An SDK's idle timer must not keep a finished command alive, so we exit as soon as the output is written. */
function exitWhenFlushed(): void {
  process.stdout.write('', () => process.stderr.write('', () => process.exit()));
}

createProgram().parseAsync().catch(reportError).finally(exitWhenFlushed);
