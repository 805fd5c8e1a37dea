import { Worker } from 'node:worker_threads';

/** The thread's whole program. It answers every message, in order. */
const PROGRAM = `
  const { createHash } = require('node:crypto');
  const { parentPort } = require('node:worker_threads');
  let hash = createHash('sha256');
  parentPort.on('message', (message) => {
    if (message === 'reset') hash = createHash('sha256');
    else if (message !== 'digest') hash.update(message);
    parentPort.postMessage(message === 'digest' ? hash.copy().digest('hex') : '');
  });`;

/** A buffer that the thread can read without a copy. */
export const allocateShared = (size: number): Buffer => Buffer.from(new SharedArrayBuffer(size));

/**
 * One SHA-256 at a time, computed on another thread. On a processor without SHA instructions, hashing a large file
 * takes as long as receiving it. WebCrypto also hashes off the main thread, but not piece by piece.
 */
export class HashThread {
  private worker: Worker | undefined;
  private readonly waiting: { resolve(answer: string): void; reject(error: Error): void }[] = [];
  private failure: Error | undefined;

  async reset(): Promise<void> {
    await this.ask('reset');
  }

  /** `bytes` must not change until this resolves. */
  async update(bytes: Buffer): Promise<void> {
    await this.ask(bytes);
  }

  /** Of all the bytes since the last reset. More may be added afterwards. */
  digest(): Promise<string> {
    return this.ask('digest');
  }

  async close(): Promise<void> {
    await this.worker?.terminate();
  }

  private ask(message: 'reset' | 'digest' | Buffer): Promise<string> {
    return new Promise((resolve, reject) => {
      if (this.failure) return reject(this.failure);
      this.worker ??= this.start();
      this.waiting.push({ resolve, reject });
      this.worker.postMessage(message);
    });
  }

  private start(): Worker {
    const fail = (error: Error): void => {
      this.failure ??= error;
      for (const { reject } of this.waiting.splice(0)) reject(error);
    };
    return new Worker(PROGRAM, { eval: true, execArgv: [] })
      .on('message', (answer: string) => this.waiting.shift()?.resolve(answer))
      .on('error', fail)
      .on('exit', () => fail(new Error('The thread that hashes files has ended.')));
  }
}
