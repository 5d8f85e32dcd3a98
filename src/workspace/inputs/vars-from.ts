import type { Workspace } from '../../api/model.ts';
import type { VariableSource } from '../../api/steering-schema.ts';
import { wrapError } from '../../common/errors.ts';
import type { Json } from '../../common/json.ts';
import { asPlainUtf8 } from '../../common/text.ts';
import { isForeign, locateWorkspace } from '../model/predicates.ts';
import type { References } from './references.ts';

interface ResolvedVarsFrom {
  /** Text goes in TF_VAR_ variables, which tofu parses by the declared type as it does -var, but which are private. */
  env: Record<string, string>;
  /** Outputs have types of their own, so they go in a JSON file. */
  typed: Record<string, Json>;
}

export async function resolveVarsFrom(workspace: Workspace, references: References): Promise<ResolvedVarsFrom> {
  const texts = new Map<string, string>();
  const typed = new Map<string, Json>();
  for (const [index, source] of (workspace.spec.forProvider.varsFrom ?? []).entries()) {
    await wrapError(`varsFrom[${index}]`, async () => {
      const { secretRef, configMapRef, workspaceRef } = source;
      if (workspaceRef) {
        const owner = locateWorkspace(workspace, workspaceRef);
        const noun = isForeign(workspace.metadata, owner) ? 'non-sensitive output' : 'output';
        for (const [name, value] of select(source, await references.outputs(workspace, owner), noun)) {
          typed.set(name, value);
          texts.delete(name);
        }
      }
      const values = secretRef
        ? references.secret(workspace, secretRef)
        : configMapRef && references.configMapVariables(workspace, configMapRef);
      for (const [name, value] of values ? select(source, await values, 'key') : []) {
        texts.set(name, asPlainUtf8(value).toString());
        typed.delete(name);
      }
    });
  }
  return {
    env: Object.fromEntries([...texts].map(([name, text]) => [`TF_VAR_${name}`, text])),
    typed: Object.fromEntries(typed),
  };
}

function select<T>(
  { keys, secretRef, configMapRef, workspaceRef }: VariableSource,
  all: Map<string, T>,
  noun: string,
): [string, T][] {
  return (
    keys?.map(({ key, as }) => {
      const value = all.get(key);
      if (value === undefined)
        throw new Error(`${(secretRef ?? configMapRef ?? workspaceRef)?.name} has no ${noun} "${key}"`);
      return [as || key, value];
    }) ?? [...all]
  );
}
