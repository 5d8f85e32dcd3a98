import { parseExact } from '../../common/json.ts';
import { type Evaluation, evaluate } from './evaluate.ts';

// The program that `evaluator.ts` starts.

process.once('message', (evaluation: string) => {
  process.stdout.write(JSON.stringify(evaluate(parseExact(evaluation) as Evaluation)));
});
