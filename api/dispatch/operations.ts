import * as allOperations from '../../operations';
import type { ServiceContext } from '../../operations/context';

type AllOperations = typeof allOperations;
type WithoutContext<Operation> = Operation extends (context: never, ...rest: infer Rest) => infer Result
  ? (...rest: Rest) => Result
  : never;

/** The operations that can work with a `Context`, each with that first argument already given. */
export type BoundOperations<Context> = {
  [Name in keyof AllOperations as Context extends Parameters<AllOperations[Name]>[0] ? Name : never]: WithoutContext<
    AllOperations[Name]
  >;
};

/** Tools get these and never the context itself, so they cannot reach the store or a workflow in any other way. */
export function bindOperations<Context extends ServiceContext>(context: Context): BoundOperations<Context> {
  const operations = Object.entries<(context: never, ...rest: never[]) => unknown>(allOperations);
  const bound = operations.map(([name, operation]) => [name, operation.bind(undefined, context as never)]);
  return Object.fromEntries(bound);
}
