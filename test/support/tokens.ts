import { Tiktoken } from 'js-tiktoken/lite';
import o200k from 'js-tiktoken/ranks/o200k_base';

let tokenizer: Tiktoken | undefined;

/** By the o200k tokenizer. Other models' tokenizers give other counts. */
export function countTokens(text: string): number {
  tokenizer ??= new Tiktoken(o200k);
  return tokenizer.encode(text).length;
}
